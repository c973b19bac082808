#include "sim/report/trace_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "sim/compare/findings.h"
#include "sim/report/comparison_report.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kLateRanksListed = 3;

Seconds length_of(const Interval& interval, const PolicyRun& run) {
  const std::vector<double>& ends = run.outcome.jobs[0].first_ends;
  return Seconds{ends[interval.until] - ends[interval.after]};
}

std::string describe_steps(const TraceSummary& trace, const Comparison& comparison, bool all_rows) {
  constexpr std::size_t kRowsListed = 8;
  std::vector<Table::Column> columns = {{"rank"}, {"step", Table::Align::left}, {"recorded"}};
  for (const PolicyRun& run : comparison.runs) columns.push_back({name_of(run.policy)});
  Table table(columns);
  double worst = 0;
  std::size_t rows = 0;
  for (const Interval& step : trace.intervals) {
    if (*step.recorded > Seconds{0})
      worst = std::max(worst, std::abs(length_of(step, comparison.fair) / *step.recorded - 1));
    if (++rows > kRowsListed && !all_rows) continue;
    std::vector<std::string> cells = {std::to_string(step.rank), step.name, to_string(*step.recorded)};
    for (const PolicyRun& run : comparison.runs) cells.push_back(to_string(length_of(step, run)));
    table.add(cells);
  }
  return fmt::format("\nUnder fair sharing, every step is within {:.1f}% of its recorded time.\n",
                     std::ceil(1000 * worst) / 10) +
         table.render();
}

Seconds mean_length(const TraceSummary& trace, const PolicyRun& run) {
  Seconds total{0};
  for (const Interval& interval : trace.intervals) total += length_of(interval, run);
  return total / trace.intervals.size();
}

std::string describe_coflows(const TraceSummary& trace, const Comparison& comparison) {
  Table table({{"policy", Table::Align::left}, {"mean"}, {"median"}, {"95th percentile"}});
  for (const PolicyRun& run : comparison.runs) {
    std::vector<Seconds> lengths;
    lengths.reserve(trace.intervals.size());
    for (const Interval& coflow : trace.intervals) lengths.push_back(length_of(coflow, run));
    std::sort(lengths.begin(), lengths.end());
    table.add({name_of(run.policy), to_string(mean_length(trace, run)),
               to_string(lengths[lengths.size() / 2]), to_string(lengths[lengths.size() * 95 / 100])});
  }
  return "\nThe coflows' completion times:\n" + table.render();
}

}  // namespace

std::string headline_of(const Comparison& comparison, const ComparisonView& view) {
  if (view.trace == nullptr || view.trace->format != TraceFormat::coflow) return verdict_of(comparison);
  const auto mean = [&](const PolicyRun& run) { return mean_length(*view.trace, run); };
  const PolicyRun& best =
      *std::min_element(comparison.runs.begin(), comparison.runs.end(),
                        [&](const PolicyRun& a, const PolicyRun& b) { return mean(a) < mean(b); });
  if (mean(best) >= mean(comparison.fair))
    return "None of these policies completes coflows sooner, on average, than fair sharing.";
  return fmt::format("Coflows complete in {} on average under {}, and in {} under fair sharing.",
                     to_string(mean(best)), name_of(best.policy), to_string(mean(comparison.fair)));
}

Json json_of(const TraceSummary& trace, int ranks) {
  Json operations = Json::object();
  for (const auto& [kind, total] : trace.operations)
    operations[kind] = {{"count", total.count}, {"bytes", total.bytes}};
  return {{"format", name_of(trace.format)},
          {"ranks", ranks},
          {"recorded_ranks", trace.recorded_ranks},
          {"records", trace.records},
          {"bytes", trace.bytes},
          {"gpu", trace.gpu.empty() ? Json() : Json(trace.gpu)},
          {"operations", std::move(operations)},
          {"notes", trace.notes}};
}

Json json_of_profile(const TraceSummary& trace, const PolicyRun& fair) {
  const IterationSplit split = split_of(fair.outcome.jobs[0]).value_or(IterationSplit{});
  Json late = Json::array();
  for (const auto& [rank, collectives, waited] : late_ranks(fair, kLateRanksListed))
    late.push_back({{"rank", rank}, {"collectives", collectives}, {"waited_s", waited.count()}});
  return {{"recorded_exposed_s", trace.exposed->count()},
          {"exposed_s", split.exposed.count()},
          {"waiting_s", (split.idle - split.host).count()},
          {"host_s", split.host.count()},
          {"late_ranks", std::move(late)}};
}

std::string describe_profile(const TraceSummary& trace, const PolicyRun& fair) {
  const IterationSplit split = split_of(fair.outcome.jobs[0]).value_or(IterationSplit{});
  Table times({{"for the mean GPU", kLeft}, {"recorded"}, {"modelled"}});
  // A recorded kernel also runs while it waits for the other ranks.
  times.add({"only communicating or waiting for peers", to_string(*trace.exposed),
             to_string(split.exposed + split.idle - split.host)});
  times.add({"  of which transferring", "", to_string(split.exposed)});
  times.add({"waiting for its own host", "", to_string(split.host)});
  std::string text = "\n" + times.render();
  for (const auto& [rank, collectives, waited] : late_ranks(fair, kLateRanksListed))
    text += fmt::format("  Rank {} arrived last at {}, and kept the others waiting for {} in all.\n", rank,
                        counted(collectives, "collective"), to_string(waited));
  return text;
}

Json json_of_intervals(const TraceSummary& trace, const PolicyRun& run) {
  Json intervals = Json::array();
  for (const Interval& interval : trace.intervals) {
    intervals.push_back({{"name", interval.name},
                         {"rank", interval.rank},
                         {"replayed_s", length_of(interval, run).count()},
                         {"recorded_s", interval.recorded ? Json(interval.recorded->count()) : Json()}});
  }
  return intervals;
}

std::string describe_intervals(const TraceSummary& trace, const Comparison& comparison, bool all_rows) {
  if (trace.intervals.empty()) return "";
  return trace.intervals[0].recorded ? describe_steps(trace, comparison, all_rows)
                                     : describe_coflows(trace, comparison);
}

std::string describe_trace(const TraceSummary& trace, int ranks) {
  constexpr std::array kFormats{"A Chakra trace", "A PyTorch profile", "An AICB workload",
                                "A coflow benchmark", "A recording"};
  constexpr std::array kRecords{"node", "event", "row", "coflow", "call"};
  const auto format = static_cast<std::size_t>(trace.format);
  std::string text = fmt::format(
      "{} with {}, for {}{}{}.\n", kFormats.at(format), counted(trace.records, kRecords.at(format)),
      trace.recorded_ranks < ranks ? fmt::format("{} of ", trace.recorded_ranks) : "", counted(ranks, "rank"),
      trace.gpu.empty() ? "" : " on " + printable(trace.gpu));
  Table table({{"operation", Table::Align::left}, {"count"}, {"size"}});
  for (const auto& [kind, total] : trace.operations)
    table.add({kind, std::to_string(total.count), to_string(Bytes{total.bytes})});
  text += table.render();
  for (const std::string& note : trace.notes) text += "  - " + printable(note) + "\n";
  return text;
}

std::string trace_as_json(const TraceSummary& trace, int ranks) {
  return to_line({{"trace", json_of(trace, ranks)}});
}

}  // namespace echelon::sim
