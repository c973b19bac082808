#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "sim/compare/findings.h"
#include "sim/compare/history.h"
#include "sim/report/congestion.h"
#include "sim/report/exports.h"
#include "sim/report/json.h"
#include "sim/report/page.h"

namespace echelon::sim {
namespace {

/// For each policy. This keeps the page to tens of megabytes, and a redraw to a fraction of a second.
constexpr double kMostBars = 1'000'000;
constexpr double kMostSpans = 300'000;
constexpr double kMostIterations = 8;
constexpr double kTicks = 1e8;  // Times are whole parts of the time shown.

std::vector<const PolicyRun*> runs_to_show(const Comparison& comparison) {
  const std::vector<PolicyRun>& runs = comparison.runs;
  if (runs.size() == 2) return {runs.data(), &runs[1]};
  const PolicyRun& lead = leading_run(comparison);
  if (lead.policy == Policy::fair) return {&lead};
  return {&comparison.fair, &lead};
}

Seconds simulated_end(const PolicyRun& run) { return run.outcome.end - run.outcome.jobs[0].left_out; }

/// How much of a run fits on the page.
struct Extent {
  Seconds until;
  int rank_stride = 1;
};

Extent extent_of(const Comparison& comparison, const std::vector<const PolicyRun*>& runs) {
  Seconds end{0};
  Seconds slowest{0};
  Seconds last_start{0};
  const std::vector<JobModel>& jobs = comparison.fair.model->jobs();
  std::vector<Seconds> iterations(jobs.size());
  for (const PolicyRun* run : runs) {
    end = std::max(end, simulated_end(*run));
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      const auto split = split_of(run->outcome.jobs[job]);
      iterations[job] =
          std::max({iterations[job],
                    split ? split->whole - run->outcome.jobs[job].left_out / run->outcome.jobs[job].iterations
                          : run->outcome.end,
                    Seconds{1e-9}});
      slowest = std::max(slowest, iterations[job]);
      last_start = std::max(last_start, jobs[job].job->start);
    }
  }
  // As a share of what the page holds.
  const auto fullness = [&](Seconds until) {
    double share = 0;
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      const double wanted = comparison.trial.jobs[job].iterations.value_or(INT32_MAX);
      const double times = std::clamp((until - jobs[job].job->start) / iterations[job], 0.0, wanted);
      for (const Task& task : jobs[job].graph().tasks())
        share += task.idle
                     ? 0
                     : times * std::max(1 / kMostSpans, static_cast<double>(task.ranks.size()) / kMostBars);
    }
    return share;
  };
  double count = kMostIterations;
  const auto until = [&] { return std::max(std::min(end, last_start + count * slowest), Seconds{1e-9}); };
  while (count > 1 && fullness(until()) > 1) count /= 2;
  return {until(), static_cast<int>(std::clamp(std::ceil(fullness(until())), 1.0, 1.0 * kMostRanks))};
}

/// The rows of the timelines, and the tasks that appear in them.
class Catalogue {
 public:
  Catalogue(const Model& model, int stride) : model_(model), stride_(stride) {
    for (const JobModel& job : model.jobs()) {
      first_rows_.push_back(static_cast<int>(rows.size()));
      numbers_.emplace_back(job.steps.size(), kNone);
      const int lanes = job.graph().lanes();
      for (int rank = 0; rank < job.graph().rank_count(); rank += lanes * stride)
        rows.push_back({first_rows_.size() - 1,
                        lanes > 1 ? fmt::format("{}-{}", rank, rank + lanes - 1) : std::to_string(rank)});
    }
  }

  /// Absent for a task that is in no row. A send is in its sender's.
  std::optional<std::uint32_t> number_of(std::uint32_t job, TaskIndex index) {
    std::uint32_t& number = numbers_[job][index];
    if (number != kNone) return number;
    const JobModel& model = model_.jobs()[job];
    const Task& task = model.graph()[index];
    std::vector<int> own;
    for (const int worker : workers_of(model.graph(), index)) {
      if (worker % stride_ == 0) own.push_back(first_rows_[job] + worker / stride_);
      if (task.is_send()) break;
    }
    if (task.idle || own.empty()) return std::nullopt;
    Json entry = {task.id, intern(own, row_sets_, row_sets)};
    if (task.transfer) {
      const std::string flow = model.flows().of(index).name;
      entry.insert(entry.end(),
                   {static_cast<int>(task.transfer->kind), task.transfer->size.count,
                    intern(model_.jobs().size() > 1 ? model.job->name + ": " + flow : flow, flows_, flows)});
      if (task.is_send()) entry.push_back(task.ranks[1]);
    }
    tasks.push_back(std::move(entry));
    return number = tasks.size() - 1;
  }

  Json rows = Json::array();
  Json row_sets = Json::array();
  Json flows = Json::array();
  Json tasks = Json::array();

 private:
  template <typename Item>
  static std::size_t intern(const Item& item, std::map<Item, std::size_t>& known, Json& list) {
    const auto [entry, is_new] = known.try_emplace(item, list.size());
    if (is_new) list.push_back(item);
    return entry->second;
  }

  const Model& model_;
  int stride_;
  std::vector<int> first_rows_;
  std::vector<std::vector<std::uint32_t>> numbers_;
  std::map<std::vector<int>, std::size_t> row_sets_;
  std::map<std::string, std::size_t> flows_;
};

Json panel_of(const History& history, Seconds until, Catalogue& catalogue) {
  const auto ticks = [&](double time) { return std::llround(time / until.count() * kTicks); };
  const double end = simulated_end(*history.run).count();
  Json spans = Json::array();
  for (const TaskSpan& span : history.recorded.spans) {
    const auto number = catalogue.number_of(span.job, span.task);
    if (!number) continue;
    const bool has_ideal =
        span.ended() && history.run->model->jobs()[span.job].steps[span.task].is_transfer();
    spans.insert(spans.end(), {*number, ticks(span.start), ticks(std::min(span.end, end)) - ticks(span.start),
                               has_ideal ? Json(ticks(span.end - span.ideal_end)) : Json()});
  }
  Json links = Json::array();
  for (std::size_t link = 0; link < history.link_names.size(); ++link) {
    std::vector<long> loads;
    for (const double load : history.link_loads[link]) loads.push_back(std::lround(100 * load));
    links.push_back(
        {{"name", history.link_names[link]}, {"interval", history.recorded.interval}, {"loads", loads}});
  }
  Json exposures = Json::array();
  for (const auto& [job, source, time] : exposures_in(history))
    exposures.push_back({job, source, time.count()});
  return {{"policy", name_of(history.run->policy)},
          {"end", end},
          {"spans", std::move(spans)},
          {"links", std::move(links)},
          {"congestion", {{"interval", history.recorded.interval}, {"links", congestion_over_time(history)}}},
          {"exposures", std::move(exposures)}};
}

Json notes_of(const Comparison& comparison, const ComparisonView& view, const Extent& extent, Seconds end) {
  std::vector<std::string> notes = comparison.fair.model->scenario().diagnostics.texts();
  if (view.trace != nullptr) notes.insert(notes.end(), view.trace->notes.begin(), view.trace->notes.end());
  if (extent.until < end)
    notes.push_back(
        fmt::format("The charts show the first {} of {}.", to_string(extent.until), to_string(end)));
  if (extent.rank_stride > 1)
    notes.push_back(
        fmt::format("The run is large, so the timelines show one rank in {}.", extent.rank_stride));
  return notes;
}

}  // namespace

std::string comparison_as_html(const Comparison& comparison, const ComparisonView& view,
                               const std::string& title) {
  const std::vector<const PolicyRun*> runs = runs_to_show(comparison);
  const Extent extent = extent_of(comparison, runs);
  Catalogue catalogue(*comparison.fair.model, extent.rank_stride);
  Json data = {{"version", 1},
               {"title", title},
               {"verdict", headline_of(comparison, view)},
               {"setting", setting_of(comparison)},
               {"summary", json_of(comparison, {.trace = view.trace, .energy = view.energy})},
               {"notes", notes_of(comparison, view, extent,
                                  std::max(simulated_end(*runs.front()), simulated_end(*runs.back())))},
               {"until", extent.until.count()},
               {"ticks", kTicks},
               {"kinds", transfer_kind_names()}};
  for (const PolicyRun* run : runs) {
    const History history = history_of(comparison, *run, extent.until);
    Json& panel = data["panels"].emplace_back(panel_of(history, extent.until, catalogue));
    if (view.energy != nullptr) panel["lines"] = view.energy->lines(history, extent.until);
  }
  data["rows"] = std::move(catalogue.rows);
  data["rowSets"] = std::move(catalogue.row_sets);
  data["flows"] = std::move(catalogue.flows);
  data["tasks"] = std::move(catalogue.tasks);
  if (Json& panels = data["panels"]; panels.size() == 2 && panels[0]["spans"] == panels[1]["spans"]) {
    panels[0]["policy"] =
        fmt::format("{} and {}, which run alike", name_of(runs[0]->policy), name_of(runs[1]->policy));
    panels.erase(1);
  }
  return page_of(data);
}

}  // namespace echelon::sim
