#include "workload/trace/kineto_file.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/job/task.h"
#include "workload/trace/element_size.h"
#include "workload/trace/lenient_json.h"
#include "workload/trace/packed_file.h"

namespace echelon {
namespace {

using lenient_json::for_items, lenient_json::for_members, lenient_json::number_of, lenient_json::text_of;
using lenient_json::JsonType, lenient_json::Value;
static_assert(kFilePadding >= simdjson::SIMDJSON_PADDING);

constexpr int kDeepestShape = 4;
constexpr double kLatestTime = 1e17;

struct Storage {
  std::string content;
  simdjson::ondemand::parser parser;
};

std::int64_t id_of(Value value) {
  return std::llround(std::clamp(number_of(value).value_or(-1), -9e18, 9e18));
}
int rank_of(Value value) { return static_cast<int>(std::clamp<std::int64_t>(id_of(value), -1, kMostRanks)); }

/// PyTorch prints a list into a string. Tools that rewrite a profile may leave it a list.
std::string_view printed_list(Value value) {
  return value.type() == JsonType::array ? simdjson::to_json_string(value).value() : text_of(value);
}

/// Of a shape, or of a list of tensors' shapes.
double elements_in(Value shape, int depth) {
  if (depth > kDeepestShape) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  double product = 1;
  std::optional<double> sum;
  for_items(shape, [&](Value item) {
    if (item.type() == JsonType::array) {
      sum = sum.value_or(0) + elements_in(item, depth + 1);
    } else {
      product = std::clamp(product * number_of(item).value_or(0), 0.0, 1e18);
    }
  });
  return sum.value_or(product);
}

class Parser {
 public:
  explicit Parser(KinetoFile& trace) : trace_(trace) {}

  bool has_events() const { return has_events_; }

  void read_root(Value root) {
    for_members(root, [&](std::string_view key, Value value) {
      if (key == "traceEvents") {
        has_events_ = true;
        for_items(value, [&](Value event) { read_event(event); });
      }
      if (key == "distributedInfo") read_distribution(value);
      if (key == "baseTimeNanoseconds") trace_.base_time = 1e-9 * static_cast<double>(id_of(value));
      if (key != "deviceProperties") return;
      for_items(value, [&](Value device) {
        for_members(device, [&](std::string_view property, Value name) {
          if (property == "name") trace_.gpu = text_of(name);
        });
      });
    });
  }

 private:
  enum class Category { unseen, other, kernel, transfer, host_call, host_operator, sync };

  struct Event : KinetoEvent {
    Category category = Category::unseen;
    double duration = -1;
    std::int64_t device = 0;
    std::optional<std::int64_t> stream;
    std::int64_t awaited = -1;
    std::int64_t record = -1;
    std::optional<double> input_bytes;
    std::optional<KinetoComm> described;

    bool is_about_comm() const {
      return name.starts_with("nccl:") || name.starts_with("c10d::") || name == "record_param_comms";
    }
    bool is_step() const { return name.starts_with("ProfilerStep#"); }
    /// Most events are operators, whose arguments are large and of no use.
    bool may_matter() const {
      return category != Category::other &&
             (category != Category::host_operator || name.empty() || is_about_comm());
    }
  };

  static Category category_of(std::string_view name) {
    if (name == "cpu_op" || name == "user_annotation" || name == "Operator") return Category::host_operator;
    if (name == "cuda_runtime" || name == "cuda_driver" || name == "Runtime") return Category::host_call;
    if (name == "kernel" || name == "Kernel") return Category::kernel;
    if (name == "gpu_memcpy" || name == "gpu_memset" || name == "Memcpy" || name == "Memset")
      return Category::transfer;
    return name == "cuda_sync" ? Category::sync : Category::other;
  }

  void read_distribution(Value info) {
    for_members(info, [&](std::string_view key, Value value) {
      if (key == "rank" || key == "world_size") {
        if (const int number = rank_of(value); number >= 0)
          (key == "rank" ? trace_.rank : trace_.world_size) = number;
      }
      if (key != "pg_config") return;
      for_items(value, [&](Value group) {
        std::string_view name;
        std::vector<int> ranks;
        for_members(group, [&](std::string_view property, Value item) {
          if (property == "pg_name") name = text_of(item);
          if (property == "ranks") for_items(item, [&](Value rank) { ranks.push_back(rank_of(rank)); });
        });
        if (!ranks.empty()) trace_.groups[name] = std::move(ranks);
      });
    });
  }

  void read_event(Value object) {
    ++trace_.event_count;
    Event event;
    for_members(object, [&](std::string_view key, Value value) {
      if (event.category == Category::other) return;
      if (key == "cat") event.category = category_of(text_of(value));
      if (key == "name") event.name = text_of(value);
      if (!event.may_matter() && !event.is_step()) return;
      if (key == "ts") event.start = number_of(value).value_or(0);
      if (key == "dur") event.duration = number_of(value).value_or(-1);
      if (key == "tid") event.lane = id_of(value);
      if (key == "args") read_arguments(value, event);
    });
    if (event.duration < 0) return;
    if (std::abs(event.start) + event.duration > kLatestTime)
      throw simdjson::simdjson_error(simdjson::NUMBER_OUT_OF_RANGE);
    event.end = event.start + event.duration;
    keep(event);
  }

  void read_arguments(Value arguments, Event& event) {
    const auto comm = [&]() -> KinetoComm& {
      return event.described ? *event.described : event.described.emplace();
    };
    shapes_.clear();
    sizes_.clear();
    for_members(arguments, [&](std::string_view key, Value value) {
      if (key == "correlation") event.correlation = id_of(value);
      if (key == "stream") event.stream = id_of(value);
      if (key == "device") event.device = id_of(value);
      if (key == "wait_on_stream") event.awaited = id_of(value);
      if (key == "wait_on_cuda_event_record_corr_id") event.record = id_of(value);
      if (key == "Collective name") comm().collective = text_of(value);
      if (key == "dtype") comm().type = text_of(value);
      if (key == "In msg nelems") comm().elements = number_of(value);
      if (key == "Out msg nelems") comm().output_elements = number_of(value);
      if (key == "In split size") comm().input_splits = printed_list(value);
      if (key == "Out split size") comm().output_splits = printed_list(value);
      if (key == "Process Group Name") comm().group = text_of(value);
      if (key == "Process Group Ranks") comm().ranks = text_of(value);
      if (key == "Group size") comm().group_size = rank_of(value);
      if (key == "Global rank start") comm().first_rank = rank_of(value);
      if (key == "Global rank stride") comm().rank_stride = rank_of(value);
      if (key == "Src Rank" || key == "Dst Rank") comm().peer = std::max(comm().peer, rank_of(value));
      if (key == "Input Dims" || key == "Input dims")
        for_items(value, [&](Value shape) { shapes_.push_back(elements_in(shape, 0)); });
      if (key == "Input type")
        for_items(value, [&](Value type) { sizes_.push_back(element_size(text_of(type))); });
    });
    for (std::size_t i = 0; i < std::min(shapes_.size(), sizes_.size()); ++i) {
      if (sizes_[i]) event.input_bytes = event.input_bytes.value_or(0) + shapes_[i] * *sizes_[i];
    }
  }

  void keep(Event& event) {
    // An operator's inputs include its output, and an annotation's do not.
    if (event.input_bytes && event.name.starts_with("nccl:")) {
      if (!event.described) event.described.emplace();
      event.described->input_bytes = event.input_bytes;
    }
    if (event.described) {
      event.comm = trace_.comms.size();
      trace_.comms.push_back(*event.described);
    }
    const auto lane_of = [&](std::int64_t stream) {
      return (event.device & 0xffff) << 32 | (stream & 0xffffffff);
    };
    if (event.category == Category::kernel || event.category == Category::transfer) {
      event.is_kernel = event.category == Category::kernel;
      event.lane = lane_of(event.stream.value_or(event.lane));
      trace_.device_work.push_back(event);
    }
    if (event.category == Category::host_call) trace_.host_calls.push_back(event);
    if (event.category == Category::host_operator && event.is_about_comm())
      trace_.host_comms.push_back(event);
    if (event.category == Category::host_operator && event.is_step()) trace_.steps.push_back(event);
    if (event.category == Category::sync && event.stream >= 0 && event.awaited >= 0 && event.record >= 0)
      trace_.stream_waits.push_back(
          {event.correlation, lane_of(*event.stream), lane_of(event.awaited), event.record});
  }

  KinetoFile& trace_;
  bool has_events_ = false;
  std::vector<double> shapes_;  // These two are the current event's inputs.
  std::vector<std::optional<int>> sizes_;
};

[[noreturn]] void fail(simdjson::error_code error, std::string_view content, const char* place,
                       const std::string& file) {
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  const std::size_t last = content.find_last_not_of(" \t\r\n");
  const bool cut_short = error == simdjson::UNCLOSED_STRING ||
                         error == simdjson::INCOMPLETE_ARRAY_OR_OBJECT || last == std::string_view::npos ||
                         content[last] != '}';
  const std::string_view before =
      content.substr(0, cut_short || place == nullptr ? last : place - content.data());
  const int line = place == nullptr && !cut_short
                       ? 0
                       : 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
  throw InputError({file, line},
                   cut_short ? "the JSON is cut short; the profiler may have been stopped while it wrote"
                   : error == simdjson::DEPTH_ERROR
                       ? fmt::format("a shape is nested deeper than the limit of {}", kDeepestShape)
                       : fmt::format("is not a valid profile. {}", simdjson::error_message(error)));
}

KinetoFile parse(const std::shared_ptr<Storage>& storage, const std::string& file) {
  std::string& text = storage->content;
  KinetoFile trace{.storage = storage};
  Parser parser(trace);
  simdjson::ondemand::document document;
  const auto open = [&] {
    return storage->parser.iterate(text.data(), text.size(), text.capacity()).get(document);
  };
  simdjson::error_code opened = open();
  if (opened == simdjson::UTF8_ERROR) {
    // PyTorch copies whatever bytes a name has.
    for (char& byte : text) byte = (byte & 0x80) != 0 ? '?' : byte;
    opened = open();
  }
  if (opened != simdjson::SUCCESS) fail(opened, text, nullptr, file);
  // The parser trusts a document's last token to close its first.
  if (text[text.find_last_not_of(" \t\r\n")] != '}')
    fail(simdjson::INCOMPLETE_ARRAY_OR_OBJECT, text, nullptr, file);
  try {
    parser.read_root(document.get_value());
  } catch (const simdjson::simdjson_error& error) {
    const char* place = nullptr;
    if (document.current_location().get(place) != simdjson::SUCCESS) place = nullptr;
    fail(error.error(), text, place, file);
  }
  if (!parser.has_events())
    throw InputError({file}, "has no 'traceEvents', so it is no PyTorch profiler trace");
  return trace;
}

/// Some versions write this key with no value. Returns whether it was there.
bool blank_empty_descriptions(std::string& text) {
  constexpr std::string_view kDefect = "\"Process Group Description\": ,";
  const std::size_t first = text.find(kDefect);
  for (std::size_t at = first; at != std::string::npos; at = text.find(kDefect, at))
    text.replace(at, kDefect.size(), kDefect.size(), ' ');
  return first != std::string::npos;
}

}  // namespace

KinetoFile parse_kineto(std::string content, const std::string& file) {
  const auto storage = std::make_shared<Storage>();
  storage->content = std::move(content);
  storage->content.reserve(storage->content.size() + kFilePadding);
  try {
    return parse(storage, file);
  } catch (const InputError&) {
    if (!blank_empty_descriptions(storage->content)) throw;
  }
  KinetoFile trace = parse(storage, file);
  trace.repaired = true;
  return trace;
}

}  // namespace echelon
