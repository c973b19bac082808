#include "sim/compare/history.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "sim/compare/findings.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kLinksShown = 6;
constexpr std::size_t kMostSpans = 2 * JobGraph::kMostTasks;

/// A sample visits every flow.
double samples_for(const Traffic& traffic) {
  return std::clamp(std::floor(2e8 / static_cast<double>(traffic.link_uses.size() + 1)), 40.0, 800.0);
}

std::string source_of(const Task& task) {
  const std::string& communicator = task.transfer->communicator;
  std::string family = communicator.substr(0, communicator.find_first_of("0123456789@"));
  family.erase(family.find_last_not_of(" ._-/") + 1);
  if (family.empty() && !task.is_send()) family = communicator.substr(0, communicator.find('@'));
  return name_of(task.transfer->kind) + (family.empty() ? "" : " on " + family);
}

/// One worker's exposed time, by source.
class ExposureMeter {
 public:
  /// `source` is kNone for a computation. Calls come in the order of time.
  void on_change(double now, std::uint32_t source, bool starts, std::vector<double>& totals) {
    if (computations_ == 0) {
      for (const std::uint32_t one : sources_)
        totals[one] += (now - since_) / static_cast<double>(sources_.size());
    }
    since_ = now;
    if (source == kNone) {
      computations_ += starts ? 1 : -1;
    } else if (starts) {
      sources_.push_back(source);
    } else {
      sources_.erase(std::find(sources_.begin(), sources_.end(), source));
    }
  }

 private:
  std::vector<std::uint32_t> sources_;
  int computations_ = 0;
  double since_ = 0;
};

void add_exposures(const History& history, std::size_t job, std::vector<Exposure>& exposures) {
  const JobGraph& graph = history.run->model->jobs()[job].graph();
  const auto& spans = history.recorded.spans;
  // A job's iterations follow each other, so every one before the last is whole.
  const std::size_t ended = std::count_if(
      spans.begin(), spans.end(), [&](const TaskSpan& span) { return span.job == job && span.ended(); });
  const auto iterations = static_cast<int>(ended / graph.tasks().size());
  if (iterations == 0) return;

  std::map<std::string, std::uint32_t> numbers;
  std::vector<std::uint32_t> sources;
  sources.reserve(graph.tasks().size());
  for (const Task& task : graph.tasks())
    sources.push_back(task.transfer ? numbers.try_emplace(source_of(task), numbers.size()).first->second
                                    : kNone);
  std::vector<std::tuple<double, bool, TaskIndex>> changes;
  for (const TaskSpan& span : spans) {
    if (span.job != job || span.iteration >= iterations || graph[span.task].idle) continue;
    changes.emplace_back(span.start, false, span.task);
    changes.emplace_back(span.end, true, span.task);
  }
  std::sort(changes.begin(), changes.end());
  std::vector<ExposureMeter> meters(graph.rank_count() / graph.lanes());
  std::vector<double> totals(numbers.size());
  for (const auto& [time, ends, task] : changes) {
    for (const int worker : workers_of(graph, task))
      meters[worker].on_change(time, sources[task], !ends, totals);
  }
  for (const auto& [name, number] : numbers)
    exposures.push_back(
        {job, name, Seconds{totals[number] / static_cast<double>(meters.size()) / iterations}});
}

}  // namespace

History history_of(const Comparison& comparison, const PolicyRun& run, Seconds until) {
  const Traffic& traffic = run.model->traffic();
  History history{
      &run,
      {.until = until.count(), .most_spans = kMostSpans, .interval = until.count() / samples_for(traffic)}};
  // A policy that chooses paths has its own links.
  for (const BusyLink& link :
       busiest_links(run.model == comparison.fair.model || run.model->is_in_packets() ? comparison.fair : run,
                     kLinksShown)) {
    history.recorded.links.push_back(link.index);
    history.link_names.push_back(link.name);
  }

  for (const CongestedLink& link : congested_links(comparison.fair, kLinksShown, &run)) {
    history.recorded.links.push_back(link.index);
    history.congested_names.push_back(link.name);
  }
  if (history.link_names.empty()) history.recorded.interval = kInfinity;
  Trial trial = comparison.trial;
  trial.detailed = true;
  trial.recorder = &history.recorded;
  simulate(*run.model, run.scheduling, trial);

  const Recorder& recorded = history.recorded;
  for (std::size_t link = 0; link < history.link_names.size(); ++link) {
    std::vector<double>& loads = history.link_loads.emplace_back();
    double before = 0;
    for (const std::vector<LinkCounters>& sample : recorded.samples) {
      loads.push_back(std::clamp(
          (sample[link].bytes - before) / recorded.interval / traffic.capacities[recorded.links[link]], 0.0,
          1.0));
      before = sample[link].bytes;
    }
  }
  return history;
}

std::vector<Exposure> exposures_in(const History& history) {
  std::vector<Exposure> exposures;
  for (std::size_t job = 0; job < history.run->model->jobs().size(); ++job)
    add_exposures(history, job, exposures);
  return exposures;
}

}  // namespace echelon::sim
