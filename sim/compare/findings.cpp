#include "sim/compare/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/text.h"

namespace echelon::sim {
namespace {

/// The indexes of the `most` highest scores, highest first.
std::vector<std::size_t> highest(const std::vector<double>& scores, std::size_t most) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + static_cast<std::ptrdiff_t>(std::min(most, order.size()));
  std::partial_sort(order.begin(), last, order.end(), [&](std::size_t a, std::size_t b) {
    return std::tie(scores[a], b) > std::tie(scores[b], a);
  });
  order.erase(last, order.end());
  return order;
}

}  // namespace

std::vector<BusyLink> busiest_links(const PolicyRun& run, std::size_t most) {
  const Traffic& traffic = run.model->traffic();
  const std::vector<LinkCounters>& counters = run.outcome.links;
  std::vector<double> seconds(counters.size());
  for (std::size_t link = 0; link < seconds.size(); ++link)
    seconds[link] = counters[link].bytes / traffic.capacities[link];
  std::vector<BusyLink> links;
  for (const std::size_t link : highest(seconds, most)) {
    if (counters[link].bytes < 1) break;
    links.push_back({run.model->scenario().topology.name_of(traffic.origins[link].slowest),
                     traffic.origins[link].count - 1,
                     {8 * traffic.capacities[link]},
                     {static_cast<std::uint64_t>(std::min(std::round(counters[link].bytes), 1e19))},
                     seconds[link] / run.outcome.end.count(),
                     static_cast<std::uint32_t>(link)});
  }
  return links;
}

std::vector<CongestedLink> congested_links(const PolicyRun& run, std::size_t most, const PolicyRun* also) {
  if (!run.model->is_in_packets()) return {};
  // Each as the time that it costs the link.
  const auto trouble = [&](const PolicyRun& one, std::size_t link) {
    const LinkCounters& counters = one.outcome.links[link];
    const auto mtu = static_cast<double>(one.model->scenario().topology.fabric.mtu.count);
    const double wasted = mtu * static_cast<double>(counters.drops + counters.retransmissions);
    return counters.paused + (counters.longest_queue + wasted) / one.model->traffic().capacities[link];
  };
  std::vector<double> scores(run.outcome.links.size());
  for (std::size_t link = 0; link < scores.size(); ++link)
    scores[link] = std::max(trouble(run, link), also != nullptr ? trouble(*also, link) : 0);
  std::vector<CongestedLink> links;
  for (const std::size_t link : highest(scores, most)) {
    if (scores[link] == 0) break;
    links.push_back({run.model->scenario().topology.name_of(link), run.outcome.links[link],
                     static_cast<std::uint32_t>(link)});
  }
  return links;
}

std::vector<LateFlow> latest_flows(const PolicyRun& run, std::size_t job, std::size_t most) {
  const JobModel& model = run.model->jobs()[job];
  std::vector<LateFlow> flows;
  std::vector<double> excess;
  for (std::size_t index = 0; index < model.flows().all.size(); ++index) {
    const EchelonFlow& flow = model.flows().all[index];
    const auto [total, worst, count] = run.outcome.jobs[job].tardiness[index];
    if (count == 0 || model.graph()[flow.members[0]].transfer->merged > 0) continue;
    Seconds slack = Seconds::max();
    for (std::size_t i = 0; i < flow.members.size(); ++i) {
      const Seconds ideal = model.timeline.start[flow.members[0]] + flow.arrangement[i];
      slack = std::min(slack, model.timeline.latest_finish[flow.members[i]] - ideal);
    }
    flows.push_back({&flow, total / count, worst, slack});
    excess.push_back(rounded_to_nanoseconds(total / count - slack).count());
  }
  std::vector<LateFlow> latest;
  for (const std::size_t index : highest(excess, most)) latest.push_back(flows[index]);
  return latest;
}

std::optional<IterationSplit> split_of(const JobOutcome& job) {
  if (job.iterations == 0) return std::nullopt;
  const Seconds idle = std::max(job.in_iterations - job.computing - job.overlapped - job.exposed, Seconds{0});
  return IterationSplit{job.in_iterations / job.iterations,
                        job.computing / job.iterations,
                        job.overlapped / job.iterations,
                        job.exposed / job.iterations,
                        idle / job.iterations,
                        std::min(job.on_the_host, idle) / job.iterations};
}

std::vector<std::string> notes_on_overlap(const PolicyRun& run) {
  constexpr double kLeastShare = 0.01;  // A replay shifts a profile's streams against each other a little.
  std::vector<std::string> notes;
  for (std::size_t index = 0; index < run.outcome.jobs.size(); ++index) {
    const JobOutcome& outcome = run.outcome.jobs[index];
    const Job& job = *run.model->jobs()[index].job;
    const double busy = std::accumulate(outcome.busy.begin(), outcome.busy.end(), 0.0);
    if (!outcome.first_stacked || outcome.stacked < kLeastShare * busy) continue;
    const Task& one = job.graph[outcome.first_stacked->first];
    notes.push_back(fmt::format(
        "In job {}, the computations {} and {} overlap on rank {}. Neither waits for the other, so both run "
        "at "
        "full speed, and the GPU's busy time and power are counted once.",
        quote(job.name), quote(one.id), quote(job.graph[outcome.first_stacked->second].id), one.ranks[0]));
  }
  return notes;
}

std::vector<LateRank> late_ranks(const PolicyRun& run, std::size_t most) {
  const JobGraph& graph = run.model->jobs()[0].graph();
  const std::vector<double>& ends = run.outcome.jobs[0].first_ends;
  std::vector<double> waited(graph.rank_count());
  std::vector<int> counts(graph.rank_count());
  for (const Task& task : graph.tasks()) {
    if (!task.transfer || task.is_send()) continue;
    std::map<int, double> arrivals;
    for (const TaskIndex before : task.after) {
      if (graph[before].is_one_ranks_step())
        arrivals[graph[before].ranks[0]] = std::max(arrivals[graph[before].ranks[0]], ends[before]);
    }
    if (arrivals.size() < 2) continue;
    std::vector<std::pair<int, double>> by_time(arrivals.begin(), arrivals.end());
    std::ranges::sort(by_time, {}, &std::pair<int, double>::second);
    const double wait = by_time.back().second - by_time[(by_time.size() - 1) / 2].second;
    waited[by_time.back().first] += wait;
    counts[by_time.back().first] += wait > 0 ? 1 : 0;
  }
  std::vector<LateRank> late;
  for (const std::size_t rank : highest(waited, most)) {
    if (counts[rank] > 0) late.push_back({static_cast<int>(rank), counts[rank], Seconds{waited[rank]}});
  }
  return late;
}

TrialSummary summarise_trials(const PolicyRun& run, const PolicyRun& fair) {
  const auto count = static_cast<double>(run.trials.size());
  TrialSummary summary;
  std::vector<double> job_gains(run.outcome.jobs.size());
  for (std::size_t trial = 0; trial < run.trials.size(); ++trial) {
    const Outcome& own = run.trials[trial];
    const Outcome& base = fair.trials[trial];
    summary.gpu_busy += own.gpu_busy / count;
    summary.fair_gpu_busy += base.gpu_busy / count;
    summary.gain += gain_of(own, base) / count;
    summary.least_gain = std::min(summary.least_gain, gain_of(own, base));
    for (std::size_t job = 0; job < job_gains.size(); ++job)
      job_gains[job] += gain_of(own.jobs[job], base.jobs[job]) / count;
  }
  summary.slowest_job = *std::min_element(job_gains.begin(), job_gains.end());
  return summary;
}

}  // namespace echelon::sim
