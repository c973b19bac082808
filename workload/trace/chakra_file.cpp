#include "workload/trace/chakra_file.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <protozero/pbf_reader.hpp>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon {
namespace {

using protozero::pbf_reader;
using protozero::tag_and_type;
constexpr auto kVarint = protozero::pbf_wire_type::varint;
constexpr auto kNested = protozero::pbf_wire_type::length_delimited;
constexpr auto kFixed32 = protozero::pbf_wire_type::fixed32;
constexpr auto kFixed64 = protozero::pbf_wire_type::fixed64;

constexpr std::size_t kMostNodes = 50'000'000;
constexpr std::size_t kMostDependencies = 400'000'000;
constexpr double kLongestNode = 1e6;  // Seconds.

std::string_view text_of(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

template <typename Item>
void read_repeated(pbf_reader& message, std::vector<Item>& items) {
  if (message.wire_type() == kVarint) return items.push_back(static_cast<Item>(message.get_uint64()));
  for (const std::uint64_t item : message.get_packed_uint64()) items.push_back(static_cast<Item>(item));
}

std::int64_t whole(double value) {
  return std::isnan(value) ? 0 : std::llround(std::clamp(value, -9e18, 9e18));
}

struct Attribute {
  std::string_view name;
  std::int64_t number = 0;
  std::optional<std::string_view> text;
  std::string_view flags;  // A list of booleans, still encoded.

  explicit Attribute(pbf_reader message) {
    while (message.next()) {
      switch (message.tag_and_type()) {
        case tag_and_type(1, kNested):
          name = text_of(message);
          break;
        case tag_and_type(3, kFixed64):
          number = whole(message.get_double());
          break;
        case tag_and_type(5, kFixed32):
          number = whole(message.get_float());
          break;
        case tag_and_type(7, kVarint):
        case tag_and_type(9, kVarint):
        case tag_and_type(11, kVarint):
        case tag_and_type(13, kVarint):
        case tag_and_type(27, kVarint):
          number = message.get_int64();
          break;
        case tag_and_type(15, kVarint):
        case tag_and_type(17, kVarint):
          number = message.get_sint64();
          break;
        case tag_and_type(19, kFixed32):
          number = message.get_fixed32();
          break;
        case tag_and_type(23, kFixed32):
          number = message.get_sfixed32();
          break;
        case tag_and_type(21, kFixed64):
        case tag_and_type(25, kFixed64):
          number = message.get_sfixed64();
          break;
        case tag_and_type(28, kNested):
          flags = text_of(message);
          break;
        case tag_and_type(29, kNested):
        case tag_and_type(31, kNested):
          text = text_of(message);
          break;
        default:
          message.skip();
      }
    }
  }

  std::vector<bool> booleans() const {
    std::vector<bool> items;
    for (pbf_reader list(flags.data(), flags.size()); list.next();)
      list.has_wire_type(kVarint) || list.has_wire_type(kNested) ? read_repeated(list, items) : list.skip();
    return items;
  }
};

class Decoder {
 public:
  Decoder(std::string_view content, const std::string& file) : content_(content), file_(file) {}

  ChakraFile decode() && {
    const char* const end = content_.data() + content_.size();
    try {
      for (const char* next = content_.data(); next < end; ++record_) {
        offset_ = next - content_.data();
        const std::uint64_t length = protozero::decode_varint(&next, end);
        if (length > static_cast<std::uint64_t>(end - next))
          fail(fmt::format("needs {} bytes and {} are left; the file is cut short, or is no Chakra trace",
                           length, end - next));
        record_ == 0 ? read_metadata({next, length}) : read_node({next, length});
        next += length;
      }
    } catch (const protozero::exception&) {
      fail("is not valid protobuf; the file is damaged, or is no Chakra trace");
    }
    return std::move(trace_);
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError({file_}, fmt::format("record {}, at byte {}, {}", record_ + 1, offset_, cause));
  }

  void read_metadata(pbf_reader message) {
    while (message.next()) {
      if (message.tag_and_type() == tag_and_type(2, kNested)) {
        const Attribute attribute(message.get_message());
        if (attribute.name == "schema") trace_.schema = attribute.text.value_or("");
      } else if (message.tag() <= 2 && !message.has_wire_type(kNested)) {
        fail("is a node where the metadata should be; traces from before October 2023 cannot be read");
      } else {
        message.skip();
      }
    }
  }

  void read_node(pbf_reader message) {
    // Two bytes make a node, so a small file could otherwise take a hundred times its size.
    if (!message) fail("is empty; the file is damaged, or is no Chakra trace");
    if (trace_.nodes.size() == kMostNodes ||
        trace_.data_dependencies.size() + trace_.control_dependencies.size() > kMostDependencies)
      fail(fmt::format("is above the limit of {} nodes or {} dependencies", kMostNodes, kMostDependencies));
    ChakraNode& node = trace_.nodes.emplace_back();
    exchange_ = {};
    source_ = destination_ = std::nullopt;
    std::string_view inputs;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case tag_and_type(1, kVarint):
          node.id = message.get_uint64();
          break;
        case tag_and_type(2, kNested):
          node.name = text_of(message);
          break;
        case tag_and_type(3, kVarint):
          node.type = type_of(message.get_uint64());
          break;
        case tag_and_type(4, kVarint):
        case tag_and_type(4, kNested):
          read_repeated(message, trace_.control_dependencies);
          break;
        case tag_and_type(5, kVarint):
        case tag_and_type(5, kNested):
          read_repeated(message, trace_.data_dependencies);
          break;
        case tag_and_type(7, kVarint):
          node.duration = 1e-6 * static_cast<double>(message.get_uint64());
          break;
        case tag_and_type(8, kNested):
          inputs = text_of(message);
          break;
        case tag_and_type(10, kNested):
          apply(Attribute(message.get_message()), node);
          break;
        default:
          message.skip();
      }
    }
    if (node.duration > kLongestNode)
      fail(fmt::format("gives {} a duration of {:.3g} s", quote(node.name), node.duration));
    node.end_of_data = trace_.data_dependencies.size();
    node.end_of_control = trace_.control_dependencies.size();
    if (node.name.starts_with("## process_group:init")) trace_.group_list = values_of(inputs);
    if (node.name == "record_param_comms" || node.type == ChakraNode::Type::collective)
      read_splits(values_of(inputs), node.id);
    if (node.type < ChakraNode::Type::send) return;
    if (exchange_.size.value_or(0) < 0)
      fail(fmt::format("gives {} a size of {}", quote(node.name), *exchange_.size));
    exchange_.peer = node.type == ChakraNode::Type::send ? destination_ : source_;
    node.exchange = trace_.exchanges.size();
    trace_.exchanges.push_back(std::move(exchange_));
  }

  static std::string_view values_of(std::string_view inputs) {
    pbf_reader lists(inputs.data(), inputs.size());
    return lists.next(1, kNested) ? text_of(lists) : "";
  }

  /// The values of `record_param_comms` run "..., 'all_to_allv', [1, 2], [3, 4], ...". A kernel may have a
  /// copy.
  void read_splits(std::string_view values, std::uint64_t id) {
    std::size_t at = std::min(values.rfind("'all_to_all"), values.rfind("'alltoall"));
    std::array<std::string_view, 2> lists;
    for (std::string_view& list : lists) {
      const std::size_t begin = values.find('[', at);
      at = values.find(']', begin);
      if (at == std::string_view::npos) return;
      list = values.substr(begin, at + 1 - begin);
    }
    trace_.splits[id] = {lists[0], lists[1]};
  }

  ChakraNode::Type type_of(std::uint64_t number) const {
    if (number > static_cast<std::uint64_t>(ChakraNode::Type::collective))
      fail(fmt::format("has the node type {}, and only 0 to 7 are known", number));
    return static_cast<ChakraNode::Type>(number);
  }

  void apply(const Attribute& attribute, ChakraNode& node) {
    const auto& [name, number, text, flags] = attribute;
    if (name == "is_cpu_op") node.on_host = number != 0;
    if (name == "stream") node.stream = number;
    if (name == "tid") node.thread = number;
    if (name == "num_ops") node.operations = std::max<std::int64_t>(number, 0);
    if (name == "tensor_size") node.memory_traffic = std::max<std::int64_t>(number, 0);
    if (name == "comm_type") exchange_.collective = number;
    if (name == "comm_size") exchange_.size = number;
    if (name == "comm_src") source_ = number;
    if (name == "comm_dst") destination_ = number;
    if (name == "comm_tag") exchange_.tag = number;
    if (name == "pg_name") exchange_.group = text ? std::string(*text) : std::to_string(number);
    if (name == "involved_dim") exchange_.dimensions = attribute.booleans();
  }

  std::string_view content_;
  const std::string& file_;
  ChakraFile trace_;
  std::size_t record_ = 0;
  std::size_t offset_ = 0;
  ChakraExchange exchange_;  // These three are the current node's.
  std::optional<std::int64_t> source_;
  std::optional<std::int64_t> destination_;
};

}  // namespace

ChakraFile decode_chakra(std::string_view content, const std::string& file) {
  return Decoder(content, file).decode();
}

}  // namespace echelon
