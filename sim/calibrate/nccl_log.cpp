#include "sim/calibrate/nccl_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "base/text.h"
#include "workload/formats/known_formats.h"
#include "workload/formats/terminal_text.h"
#include "workload/job/task.h"

namespace echelon::sim {
namespace {

constexpr double kPrintedTo = 0.005;  // GB/s.

/// Bus bandwidth over algorithm bandwidth.
double bus_factor(TransferKind kind, int ranks) {
  if (kind == TransferKind::send || is_rooted(kind)) return 1;
  return (kind == TransferKind::allreduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

bool agrees(const NcclOutput::Row& row, TransferKind kind, int ranks) {
  return std::abs(row.algbw * bus_factor(kind, ranks) - row.busbw) <= 4 * kPrintedTo + 0.001 * row.busbw;
}

/// Works out what a run timed, and on how many ranks, from all that it printed. Only whole rows decide.
class SweepResolver {
 public:
  SweepResolver(NcclOutput output, const NcclLogHints& hints) : output_(std::move(output)), hints_(hints) {}

  NcclLog resolve() && {
    if (output_.has_cpu_times) fail("its times are the CPU's, and not the collective's; run it without -C 1");
    if (output_.rows.empty())
      fail(
          "the table has no whole row, with a time and an algbw that is the size over it; did the run "
          "crash?");
    fastest_ = *std::ranges::max_element(output_.rows, {}, &NcclOutput::Row::algbw);
    log_.file = output_.where.file;
    log_.notes = output_.notes;
    read_list();
    log_.kind = kind();
    log_.ranks = ranks();
    if (!agrees(fastest_, log_.kind, log_.ranks))
      fail(fmt::format(
          "busbw is {:.3g} times algbw, but {} on {} would make it {:.3g}; check --collective and --ranks",
          fastest_.busbw / fastest_.algbw, name_of(log_.kind), counted(log_.ranks, "rank"),
          bus_factor(log_.kind, log_.ranks)));
    if (log_.groups > 1)
      log_.notes.push_back(
          fmt::format("It timed {} concurrent groups of {}.", log_.groups, counted(log_.ranks, "rank")));
    add_rows();
    return std::move(log_);
  }

 private:
  using Rank = NcclOutput::Rank;

  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(fastest_.line > 0 ? SourceLine{output_.where.file, fastest_.line} : output_.where,
                     cause);
  }

  [[noreturn]] void fail_for_repeated(const Rank& one, const Rank& other) const {
    fail(fmt::format(
        "rank {} appears twice, on {} and on {}, as when nccl-tests is built without MPI and each "
        "process runs alone; build it with MPI=1",
        one.number, quote(one.host), quote(other.host)));
  }

  bool repeats_a_size() const {
    std::set<std::uint64_t> sizes;
    return !std::ranges::all_of(output_.rows,
                                [&](const auto& row) { return sizes.insert(row.size.count).second; });
  }

  void read_list() {
    std::vector<Rank>& listed = log_.listed = output_.ranks;
    if (listed.empty()) return;
    std::ranges::stable_sort(listed, {}, &Rank::number);
    if (const auto twice = std::ranges::adjacent_find(listed, {}, &Rank::number); twice != listed.end())
      fail_for_repeated(twice[0], twice[1]);
    // Otherwise the earlier list was that of a run which ended before its first row.
    if (output_.replaced && repeats_a_size()) fail_for_repeated(*output_.replaced, listed[0]);
    least_ranks_ = listed.back().number + 1;
    has_no_gap_ = least_ranks_ == std::ssize(listed);
    std::map<int, int> sizes;
    for (const Rank& rank : listed) ++sizes[rank.group];
    if (!has_no_gap_ && (sizes.size() > 1 || listed[0].group != 0))
      fail("its ranks are split into groups, and some are not listed; give the log with all its Rank lines");
    log_.groups = static_cast<int>(sizes.size());
    least_ranks_ /= log_.groups;
    if (has_no_gap_ &&
        std::ranges::any_of(sizes, [&](const auto& size) { return size.second != least_ranks_; }))
      fail("its groups differ in size, and its times are a mean over them; split the ranks evenly");
    std::ranges::stable_sort(listed, {}, &Rank::group);
  }

  TransferKind kind() {
    if (!output_.program.empty()) {
      const auto named = collective_in(output_.program);
      if (!named) fail(quote(output_.program) + " is not simulated");
      return *named;
    }
    auto named = hints_.kind;
    if (!named) named = collective_in(std::filesystem::path(log_.file).filename().string());
    if (!named && output_.commands.size() == 1) named = collective_in(output_.commands[0]);
    return named ? *named : kind_by_columns();
  }

  TransferKind kind_by_columns() {
    const auto most_rows = [&](bool NcclOutput::Row::*property) {
      return 2 * std::ranges::count(output_.rows, true, property) > std::ssize(output_.rows);
    };
    const bool reduces = most_rows(&NcclOutput::Row::reduces);
    const bool rooted = most_rows(&NcclOutput::Row::has_root);
    const int known = has_no_gap_ ? least_ranks_ : hints_.ranks.value_or(0);
    const bool is_allreduce = fastest_.busbw > fastest_.algbw + 4 * kPrintedTo ||
                              (known > 0 && reduces && agrees(fastest_, TransferKind::allreduce, known));
    if (!rooted && !is_allreduce && !(reduces && fastest_.busbw < fastest_.algbw))
      fail("the log does not say which collective it timed; give --collective");
    const TransferKind kind = is_allreduce && !rooted ? TransferKind::allreduce
                              : !rooted               ? TransferKind::reducescatter
                              : reduces               ? TransferKind::reduce
                                                      : TransferKind::broadcast;
    log_.notes.push_back(fmt::format("Its columns and bandwidths are those of {}.", name_of(kind)));
    return kind;
  }

  /// An excerpt of a log lists only some ranks, so a list counts only if the bandwidths agree with it.
  int ranks() {
    if (has_no_gap_ && (log_.groups > 1 || agrees(fastest_, log_.kind, least_ranks_))) {
      if (hints_.ranks && *hints_.ranks != least_ranks_ && *hints_.ranks != least_ranks_ * log_.groups)
        log_.notes.push_back(
            fmt::format("It lists {}, so --ranks is not used.", counted(log_.listed.size(), "rank")));
      return least_ranks_;
    }
    if (hints_.ranks) {
      if (*hints_.ranks < least_ranks_)
        fail(fmt::format("it lists rank {}, but --ranks is {}", least_ranks_ - 1, *hints_.ranks));
      return *hints_.ranks;
    }
    const std::string some = log_.listed.empty() ? "no" : "only some of its";
    if (const std::optional<int> ranks = ranks_by_bandwidths()) {
      log_.notes.push_back(fmt::format("It lists {} ranks; its bandwidths are those of {}.", some, *ranks));
      return *ranks;
    }
    if (!has_no_gap_) fail("the log lists " + some + " ranks; give --ranks");
    return least_ranks_;
  }

  std::optional<int> ranks_by_bandwidths() const {
    if (log_.kind == TransferKind::send || is_rooted(log_.kind) || fastest_.algbw == 0) return std::nullopt;
    const auto ranks_at = [&](double bus) {
      return 1 / (1 - bus / fastest_.algbw / (log_.kind == TransferKind::allreduce ? 2 : 1));
    };
    const double ranks = std::round(ranks_at(fastest_.busbw));
    // The bandwidths' rounding must leave no doubt.
    if (!(ranks >= std::max(least_ranks_, 1) && ranks <= kMostRanks &&
          std::abs(ranks_at(fastest_.busbw + 3 * kPrintedTo) - ranks) < 0.5))
      return std::nullopt;
    return static_cast<int>(ranks);
  }

  void add_rows() {
    for (const NcclOutput::Row& row : output_.rows) {
      if (agrees(row, log_.kind, log_.ranks)) log_.rows.push_back({row.size, Seconds{1e-6 * row.time_us}});
    }
    if (const std::size_t lost = output_.broken_rows + output_.rows.size() - log_.rows.size(); lost > 0)
      log_.notes.push_back(fmt::format("Rows cut short or mixed with other output, passed over: {}.", lost));
  }

  NcclOutput output_;
  const NcclLogHints& hints_;
  NcclLog log_;
  NcclOutput::Row fastest_;  // Its rounding matters least.
  int least_ranks_ = 0;      // Of a group, going by the list.
  bool has_no_gap_ = false;  // The list has every rank up to its last.
};

std::string why_no_table(std::string_view text) {
  const std::string cause = "has no nccl-tests table with a size above zero";
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return "is in UTF-16; save it as UTF-8";
  if (text.starts_with("\x1f\x8b")) return "is compressed with gzip; unpack it first";
  if (text.find("\"out_of_place\"") != std::string_view::npos)
    return "has other text before nccl-tests' JSON; remove it";
  const std::optional<KnownFormat> known = known_format_of(text);
  return known ? fmt::format("is {}, and {}", known->name, cause) : cause;
}

}  // namespace

std::optional<TransferKind> collective_in(std::string_view name) {
  std::string letters = lowercase(name);
  std::erase_if(letters, [](char letter) { return letter == '_' || letter == '-'; });
  if (letters.find("alltoallvperf") != std::string::npos) return std::nullopt;
  if (letters.find("sendrecv") != std::string::npos) return TransferKind::send;
  // The enumeration has "reduce" after the names that contain it.
  for (const std::string& kind : transfer_kind_names()) {
    if (letters.find(kind) != std::string::npos) return transfer_kind_named(kind);
  }
  return std::nullopt;
}

NcclLogs parse_nccl_logs(std::string_view text, const std::string& file, const NcclLogHints& hints) {
  const std::string plain = plain_text(text);
  std::vector<NcclOutput> outputs =
      is_nccl_json(plain) ? std::vector{read_nccl_json(plain, file)} : read_nccl_text(plain, file);
  if (outputs.empty()) throw InputError({file}, why_no_table(plain));
  NcclLogs logs;
  for (NcclOutput& output : outputs) {
    try {
      logs.sweeps.push_back(SweepResolver(std::move(output), hints).resolve());
    } catch (const InputError& error) {
      logs.refusals.emplace_back(error.what());
    }
  }
  return logs;
}

}  // namespace echelon::sim
