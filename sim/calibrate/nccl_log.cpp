#include "sim/calibrate/nccl_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <utility>

#include "scheduler/base/text.h"
#include "scheduler/base/text_lines.h"
#include "scheduler/job/task.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kMostRows = 100'000;
constexpr double kLargestSize = 1e15;
constexpr double kLongestTime = 1e10;  // Microseconds.
constexpr double kPrintedTo = 0.005;   // GB/s.

/// Without launchers' prefixes, "[1,0]<stdout>:" anywhere and "3: " at a line's start, and without the
/// marks of comments, which hold the ranks and the columns' names.
std::string cleaned(std::string_view text) {
  constexpr std::string_view kTag = "<stdout>:";
  constexpr std::size_t kLongestRank = 32;
  std::string clean;
  std::size_t line = 0;
  for (const char letter : text) {
    clean += letter == '#' || letter == '\\' ? ' ' : letter;
    if (letter == '\n' || letter == '\r') line = clean.size();
    if (letter != ':') continue;
    const std::size_t from =
        std::max(line, clean.size() - std::min(clean.size(), kTag.size() + kLongestRank));
    const std::string_view tail = std::string_view(clean).substr(from);
    if (const std::size_t opening = tail.rfind('[');
        tail.ends_with(kTag) && opening != std::string_view::npos) {
      clean.resize(from + opening);
    } else if (from == line && parse_integer(trim(tail.substr(0, tail.size() - 1)))) {
      clean.resize(line);
    }
  }
  return clean;
}

/// Bus bandwidth over algorithm bandwidth.
double bus_factor(TransferKind kind, int ranks) {
  if (kind == TransferKind::send || is_rooted(kind)) return 1;
  return (kind == TransferKind::allreduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

class SweepReader {
 public:
  bool has_rows() const { return !log_.rows.empty(); }

  /// False for a line that begins another sweep.
  bool read(const TextLines& lines) {
    const auto& words = lines.words();
    const std::string first = lowercase(words[0]);
    const bool names_columns = first == "size" && words.size() > 1 && lowercase(words[1]) == "count";
    const bool names_test = first == "collective" && words.size() == 4 && lowercase(words[2]) == "starting:";
    const auto on =
        std::find_if(words.begin(), words.end(), [](auto word) { return word == "on" || word == "ON"; });
    const bool lists_rank = first == "rank" && words.end() - on > 3 && lowercase(on[2]) == "device";
    if (has_rows() && (names_columns || names_test || lists_rank)) return false;
    if (names_test && !(named_ = collective_in(words[3]))) lines.fail(quote(words[3]) + " is not simulated");
    if (names_columns) read_columns(lines);
    if (lists_rank) add_rank(on[1], lines.integer(on - words.begin() + 3, "a device", 0, kMostRanks), lines);
    if (words.size() > 2 && parse_integer(words[0]) && parse_integer(words[1]) && !parse_number(words[2]))
      read_row(lines);
    return true;
  }

  NcclLog finish(const std::string& file, const NcclLogHints& hints) && {
    log_.file = file;
    if (log_.ranks == 0) log_.ranks = hints.ranks.value_or(0);
    if (!named_)
      named_ = hints.kind ? hints.kind : collective_in(std::filesystem::path(file).filename().string());
    log_.kind = named_ ? *named_ : infer_kind();
    if (log_.ranks == 0) infer_ranks();
    if (!agrees(log_.kind, log_.ranks)) {
      throw InputError(fastest_,
                       fmt::format("busbw is {:.3g} times algbw, but {} on {} would make it {:.3g}; check "
                                   "--collective and --ranks",
                                   bus_ / algorithm_, name_of(log_.kind), counted(log_.ranks, "rank"),
                                   bus_factor(log_.kind, log_.ranks)));
    }
    if (broken_ > 0)
      log_.notes.push_back(
          fmt::format("Rows cut short or mixed with other output, passed over: {}.", broken_));
    return std::move(log_);
  }

 private:
  void read_columns(const TextLines& lines) {
    for (const std::string_view word : lines.words()) {
      if (lowercase(word) == "root") has_root_ = true;
    }
    has_header_ = true;
  }

  void add_rank(std::string_view host, int device, const TextLines& lines) {
    if (++log_.ranks > kMostRanks) lines.fail(fmt::format("is above the limit of {} ranks", kMostRanks));
    const auto [entry, is_new] = hosts_.try_emplace(host, log_.devices.size());
    if (is_new) log_.devices.emplace_back();
    log_.devices[entry->second].push_back(device);
  }

  void read_row(const TextLines& lines) {
    const auto& words = lines.words();
    std::size_t at = 3;
    // The reduction is left blank in some versions.
    const bool has_reduction = at < words.size() && !parse_number(words[at]);
    if (has_reduction) reduces_ = lowercase(words[at++]) != "none";
    constexpr std::size_t kResults = 8;
    if (has_header_ ? has_root_ : words.size() > at + kResults)
      rooted_ = at < words.size() && words[at++] != "-1";
    const auto number = [&](std::size_t offset) {
      return at + offset < words.size() ? parse_number(words[at + offset]).value_or(-1) : -1;
    };
    // Its error field shows that the three before it are whole.
    if (words.size() < at + kResults / 2 || number(0) <= 0 || number(1) < 0 || number(2) < 0) {
      ++broken_;
      return;
    }
    const auto size = static_cast<std::uint64_t>(lines.number(0, "a size", kLargestSize));
    if (size == 0) return;
    if (log_.rows.size() == kMostRows) lines.fail(fmt::format("is above the limit of {} rows", kMostRows));
    log_.rows.push_back({{size}, Seconds{1e-6 * lines.number(at, "a time in us", kLongestTime)}});
    if (log_.rows.size() > 1 && number(1) <= algorithm_) return;
    algorithm_ = number(1);
    bus_ = number(2);
    fastest_ = lines.where();
  }

  bool agrees(TransferKind kind, int ranks) const {
    return std::abs(algorithm_ * bus_factor(kind, ranks) - bus_) <= 4 * kPrintedTo + 0.001 * bus_;
  }

  TransferKind infer_kind() {
    const bool is_allreduce = log_.ranks > 0 ? reduces_ && agrees(TransferKind::allreduce, log_.ranks)
                                             : bus_ > algorithm_ + 4 * kPrintedTo;
    if (!rooted_ && !is_allreduce && !(reduces_ && bus_ < algorithm_))
      throw InputError(fastest_, "the log does not say which collective it timed; give --collective");
    const TransferKind kind = rooted_        ? (reduces_ ? TransferKind::reduce : TransferKind::broadcast)
                              : is_allreduce ? TransferKind::allreduce
                                             : TransferKind::reducescatter;
    log_.notes.push_back(fmt::format("Its columns and bandwidths are those of {}.", name_of(kind)));
    return kind;
  }

  void infer_ranks() {
    const auto ranks_at = [&](double bus) {
      return 1 / (1 - bus / algorithm_ / (log_.kind == TransferKind::allreduce ? 2 : 1));
    };
    const double ranks = std::round(ranks_at(bus_));
    // The bandwidths' rounding must leave no doubt.
    if (!(ranks >= 1 && ranks <= kMostRanks && std::abs(ranks_at(bus_ + 3 * kPrintedTo) - ranks) < 0.5))
      throw InputError(fastest_, "the log does not list its ranks; give --ranks");
    log_.ranks = static_cast<int>(ranks);
    log_.notes.push_back(fmt::format(
        "It lists no ranks; its bandwidths are those of {}, taken to fill their hosts.", log_.ranks));
  }

  NcclLog log_;
  std::map<std::string_view, std::size_t> hosts_;
  std::optional<TransferKind> named_;
  bool has_header_ = false;
  bool has_root_ = false;
  bool reduces_ = false;
  bool rooted_ = false;
  std::size_t broken_ = 0;
  double algorithm_ = 0;  // These three are of the fastest row, whose rounding matters least.
  double bus_ = 0;
  SourceLine fastest_;
};

}  // namespace

std::optional<TransferKind> collective_in(std::string_view name) {
  std::string letters = lowercase(name);
  std::erase_if(letters, [](char letter) { return letter == '_' || letter == '-'; });
  if (letters.find("sendrecv") != std::string::npos) return TransferKind::send;
  // The enumeration has "reduce" after the names that contain it.
  for (const std::string& kind : transfer_kind_names()) {
    if (letters.find(kind) != std::string::npos) return transfer_kind_named(kind);
  }
  return std::nullopt;
}

std::vector<NcclLog> parse_nccl_logs(std::string_view text, const std::string& file,
                                     const NcclLogHints& hints) {
  const std::string clean = cleaned(text);
  std::vector<NcclLog> logs;
  SweepReader sweep;
  for (TextLines lines(clean, file); lines.next();) {
    if (sweep.read(lines)) continue;
    logs.push_back(std::exchange(sweep, {}).finish(file, hints));
    sweep.read(lines);
  }
  if (sweep.has_rows()) logs.push_back(std::move(sweep).finish(file, hints));
  return logs;
}

}  // namespace echelon::sim
