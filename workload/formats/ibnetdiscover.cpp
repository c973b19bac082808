// The output of ibnetdiscover has a record for each node, with a line for each of its cabled ports:
//
//   Switch 40 "S-01"             # "leaf" enhanced port 0 lid 1 lmc 0
//   [1]  "H-02"[1](03)           # "w1 mlx5_0" lid 2 4xHDR
//
// So each cable is listed from both of its ends.

#include <fmt/core.h>

#include <array>
#include <map>
#include <utility>

#include "base/text.h"
#include "workload/formats/ib_fabric.h"
#include "workload/formats/terminal_text.h"

namespace echelon {
namespace {

struct LaneSpeed {
  std::string_view name;
  double bits_per_second;  // After the line code.
};

constexpr auto kLaneSpeeds = std::to_array<LaneSpeed>({{"sdr", 2e9},
                                                       {"ddr", 4e9},
                                                       {"qdr", 8e9},
                                                       {"fdr10", 10e9},
                                                       {"fdr", 14.0625e9 * 64 / 66},
                                                       {"edr", 25e9},
                                                       {"hdr", 50e9},
                                                       {"ndr", 100e9},
                                                       {"xdr", 200e9}});

/// From a word such as "4xNDR", after the description.
std::optional<BitRate> link_rate_in(std::string_view comment) {
  constexpr int kMostLanes = 12;
  const std::string lower = lowercase(comment.substr(comment.rfind('"') + 1));
  for (const std::string_view word : words_of(lower)) {
    const std::size_t times = word.find('x');
    if (times == std::string_view::npos) continue;
    const auto lanes = parse_integer(word.substr(0, times)).value_or(0);
    const auto speed = std::ranges::find(kLaneSpeeds, word.substr(times + 1), &LaneSpeed::name);
    if (lanes >= 1 && lanes <= kMostLanes && speed != kLaneSpeeds.end())
      return BitRate{static_cast<double>(lanes) * speed->bits_per_second};
  }
  return std::nullopt;
}

/// Takes the text up to `close` off the front of `rest`, and gives what stood after `open`.
std::optional<std::string_view> take_between(std::string_view& rest, char open, char close) {
  const std::size_t from = rest.find(open);
  const std::size_t end = from == std::string_view::npos ? from : rest.find(close, from + 1);
  if (end == std::string_view::npos) return std::nullopt;
  return std::exchange(rest, rest.substr(end + 1)).substr(from + 1, end - from - 1);
}

/// With single spaces. A description may itself hold quotation marks.
std::string description_in(std::string_view comment) {
  const std::size_t from = comment.find('"');
  const std::size_t end = comment.rfind('"');
  if (from == end) return "";
  const std::vector<std::string_view> words = words_of(comment.substr(from + 1, end - from - 1));
  return join({words.begin(), words.end()}, " ");
}

/// "switch", "ca" or "rt" for the line that begins a node's record, and otherwise empty.
std::string record_kind_of(std::string_view line) {
  const std::size_t id = line.find('"');
  if (id == std::string_view::npos) return "";
  const std::vector<std::string_view> words = words_of(line.substr(0, id));
  if (words.size() != 2 || !parse_integer(words[1])) return "";
  const std::string kind = lowercase(words[0]);
  if (kind == "hca") return "ca";
  return kind == "switch" || kind == "ca" || kind == "rt" ? kind : "";
}

class IbnetdiscoverReader {
 public:
  explicit IbnetdiscoverReader(const std::string& file) : where_{file} {}

  Topology read(std::string_view text, const FabricAssumptions& assumed) && {
    for_each_line(text, [&](std::string_view line, int number) {
      where_.line = number;
      read_line(trim(line));
    });
    Topology topology = topology_of(fabric_, where_.file, assumed);
    std::size_t missing = 0;
    for (std::size_t node = 0; node < has_record_.size(); ++node)
      missing += has_record_[node] || fabric_.nodes[node].is_adapter ? 0 : 1;
    if (missing > 0)
      topology.diagnostics.add(
          Diagnostic::Kind::interpretation,
          fmt::format("The file may be cut short: it has links to {} whose own ports it does not list.",
                      counted(missing, "switch")));
    return topology;
  }

 private:
  /// Other lines hold vendors' ids, chassis and the tool's warnings.
  void read_line(std::string_view line) {
    constexpr std::string_view kSystemKey = "sysimgguid=";
    if (const std::string kind = record_kind_of(line); !kind.empty()) {
      read_record(line, kind == "ca");
    } else if (line.size() > 1 && line[0] == '[' && is_digit(line[1])) {
      read_port(line);
    } else if (lowercase(line.substr(0, kSystemKey.size())) == kSystemKey) {
      system_ = trim(line.substr(0, line.find('#')).substr(kSystemKey.size()));
    }
  }

  std::size_t node_called(std::string_view id) {
    const auto [entry, is_new] = by_id_.try_emplace(id, fabric_.nodes.size());
    if (is_new) {
      fabric_.nodes.push_back({std::string(id), id.starts_with('H') || id.starts_with('h')});
      has_record_.push_back(false);
    }
    return entry->second;
  }

  void read_record(std::string_view rest, bool is_adapter) {
    const auto id = take_between(rest, '"', '"');
    if (!id || id->empty()) throw InputError(where_, "a node needs an id in quotation marks");
    current_ = node_called(*id);
    has_record_[*current_] = true;
    IbFabric::Node& node = fabric_.nodes[*current_];
    node.is_adapter = is_adapter;
    node.system = std::exchange(system_, {});
    if (node.description.empty()) node.description = description_in(rest);
  }

  void read_port(std::string_view rest) {
    constexpr int kLastPort = 255;
    const auto take_number = [&] {
      const auto number = parse_integer(take_between(rest, '[', ']').value_or("")).value_or(-1);
      return number <= kLastPort ? static_cast<int>(std::max<std::int64_t>(number, -1)) : -1;
    };
    const int own = take_number();
    const std::string_view id = take_between(rest, '"', '"').value_or("");
    const int far = rest.starts_with('[') ? take_number() : -1;
    if (own < 0 || far < 0 || id.empty())
      throw InputError(
          where_,
          R"(a port's line is like [1] "H-02"[1] # "w1 mlx5_0" lid 2 4xHDR; this one may be cut short)");
    if (!current_) throw InputError(where_, "a port comes before any Switch, Ca or Rt line");
    const std::size_t peer = node_called(id);
    // --node-name-map renames an adapter on its peer's line, and not in its own record.
    if (std::string description = description_in(rest); !description.empty())
      fabric_.nodes[peer].description = std::move(description);
    add_cable({{*current_, own}, {peer, far}, link_rate_in(rest)});
  }

  void add_cable(const IbFabric::Cable& cable) {
    const std::size_t next = fabric_.cables.size();
    const std::size_t at = cable_at_.try_emplace(cable.one, next).first->second;
    if (cable_at_.try_emplace(cable.other, next).first->second != at)
      throw InputError(
          where_, "another line gives one of these two ports a different peer; give the output of one run");
    if (at == next) fabric_.cables.push_back(cable);
    std::optional<BitRate>& rate = fabric_.cables[at].rate;
    if (cable.rate && (!rate || cable.rate->bits_per_second < rate->bits_per_second)) rate = cable.rate;
  }

  SourceLine where_;
  IbFabric fabric_;
  std::map<std::string_view, std::size_t> by_id_;
  std::vector<bool> has_record_;
  std::map<IbFabric::Port, std::size_t> cable_at_;
  std::optional<std::size_t> current_;
  std::string_view system_;  // Of the record that comes next.
};

}  // namespace

bool is_ibnetdiscover(std::string_view text) {
  bool found = false;
  for_each_line(text, [&](std::string_view line, int) { found = found || !record_kind_of(line).empty(); });
  return found;
}

Topology read_ibnetdiscover(std::string_view text, const std::string& file,
                            const FabricAssumptions& assumed) {
  return IbnetdiscoverReader(file).read(text, assumed);
}

}  // namespace echelon
