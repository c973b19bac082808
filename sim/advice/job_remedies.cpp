#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/median.h"
#include "base/text.h"
#include "sim/advice/remedies.h"
#include "sim/engine/shared_gpus.h"
#include "workload/job/training_graph.h"

namespace echelon::sim {
namespace {

/// By rank: how many times as long it computes as its peers, where that is clearly longer, and otherwise 1.
std::vector<double> slowness_of(const Job& job) {
  constexpr double kSlowerClock = 1.02;
  constexpr double kMoreWork = 1.1;
  std::vector<double> slowness = stretches_of(job);
  const double usual = median_of(slowness);
  for (double& own : slowness) own = own > kSlowerClock * usual ? own / usual : 1;
  // A description's ranks differ by design. In a trace, those that share a collective should not.
  if (job.description) return slowness;
  std::vector<double> compute(slowness.size());
  for (const Task& task : job.graph.tasks()) compute[task.ranks[0]] += task.idle ? 0 : task.compute.count();
  std::vector<double> excess(slowness.size(), kInfinity);
  for (const auto& [name, ranks, tasks] : job.graph.communicators()) {
    if (job.graph[tasks[0]].is_send() || ranks.size() < 2) continue;
    std::vector<double> members;
    members.reserve(ranks.size());
    for (const int rank : ranks) members.push_back(compute[rank]);
    const double median = median_of(members);
    for (const int rank : ranks)
      excess[rank] = std::min(excess[rank], median > 0 ? compute[rank] / median : 1);
  }
  for (std::size_t rank = 0; rank < slowness.size(); ++rank) {
    const double own = excess[rank - rank % job.graph.lanes()];
    if (own > kMoreWork && own < kInfinity) slowness[rank] *= own;
  }
  return slowness;
}

void add_slow_ranks(const Scenario& scenario, std::vector<Remedy>& remedies) {
  std::vector<std::vector<double>> by_job;
  std::vector<std::pair<double, std::string>> slow;
  for (const Job& job : scenario.jobs) {
    const std::vector<double>& slowness = by_job.emplace_back(slowness_of(job));
    for (std::size_t rank = 0; rank < slowness.size(); ++rank) {
      if (slowness[rank] == 1) continue;
      slow.emplace_back(
          -slowness[rank],
          fmt::format("{} of job {} on {}, which computes {:.2f}x as long as its peers", rank,
                      quote(job.name), printable(scenario.topology.host_of(job.placement[rank]).name),
                      slowness[rank]));
    }
  }
  if (slow.empty()) return;
  std::ranges::stable_sort(slow, {}, &std::pair<double, std::string>::first);
  std::vector<std::string> names(slow.size());
  std::ranges::transform(slow, names.begin(), &std::pair<double, std::string>::second);
  remedies.push_back({Advice::Kind::slow_rank,
                      fmt::format("mend slow rank{} {}", names.size() > 1 ? "s" : "", first_of(names)),
                      [by_job](Scenario& changed) {
                        for (std::size_t job = 0; job < by_job.size(); ++job) {
                          std::vector<double>& stretches = changed.jobs[job].stretches;
                          stretches.resize(by_job[job].size(), 1);
                          std::ranges::transform(stretches, by_job[job], stretches.begin(), std::divides());
                        }
                      }});
}

/// The GPUs, with those under one switch next to each other.
std::vector<GpuIndex> by_nearness(const Topology& topology, std::vector<GpuIndex> gpus) {
  std::vector<NodeIndex> first_switch(topology.names().size(), kNone);
  for (const Link& link : topology.links())
    first_switch[link.from] = std::min(first_switch[link.from], link.to);
  std::ranges::sort(
      gpus, {}, [&](GpuIndex gpu) { return std::pair(first_switch[topology.host_of(gpu).first_nic], gpu); });
  return gpus;
}

/// The jobs are dealt the GPUs that they have, or else the cluster's first ones.
void add_placements(const Scenario& scenario, std::vector<Remedy>& remedies) {
  if (scenario.topology_assumed || describe_shared_gpus(scenario)) return;
  std::vector<GpuIndex> now;
  for (const Job& job : scenario.jobs) now.insert(now.end(), job.placement.begin(), job.placement.end());
  std::vector<GpuIndex> all(scenario.topology.gpu_count());
  std::iota(all.begin(), all.end(), 0);
  all = by_nearness(scenario.topology, all);
  all.resize(now.size());
  const std::vector<GpuIndex> own = by_nearness(scenario.topology, now);
  const auto add = [&](const std::string& change, const std::vector<GpuIndex>& gpus) {
    remedies.push_back({Advice::Kind::placement, change, [gpus](Scenario& changed) {
                          auto next = gpus.begin();
                          for (Job& job : changed.jobs) {
                            for (GpuIndex& gpu : job.placement) gpu = *next++;
                          }
                        }});
  };
  if (own != now)
    add("change the placement, so that neighbouring ranks are under one switch, on the same GPUs as now",
        own);
  if (all != own)
    add("change the placement, so that each job is packed under as few switches as it needs", all);
}

/// Trading the places of the replicas and the stages is the same as moving the ranks.
void add_rank_orders(const Scenario& scenario, std::vector<Remedy>& remedies) {
  const auto can_trade = [](const Job& job) {
    if (!job.description) return false;
    const Training& layout = job.description->training;
    return layout.stages() > 1 && layout.replicas > layout.context_shards;
  };
  const auto traded = [](Training layout) {
    std::iter_swap(std::ranges::find(layout.order, RankAxis::data),
                   std::ranges::find(layout.order, RankAxis::pipeline));
    return layout;
  };
  std::vector<std::string> names;
  for (const Job& job : scenario.jobs) {
    if (!can_trade(job)) continue;
    std::string order = "tp";
    for (const RankAxis axis : traded(job.description->training).order)
      order += "-" + kRankAxisNames.at(static_cast<std::size_t>(axis));
    names.push_back(fmt::format("{} in job {}", order, quote(job.name)));
  }
  if (names.empty()) return;
  remedies.push_back(
      {Advice::Kind::rank_order, "change the order of ranks to " + first_of(names), [=](Scenario& changed) {
         for (Job& job : changed.jobs) {
           if (!can_trade(job)) continue;
           const Training& layout = job.description->training;
           const Training other = traded(layout);
           const std::vector<GpuIndex> gpus = job.placement;
           for (int worker = 0; worker < layout.stages() * layout.replicas; ++worker) {
             const auto [stage, replica] = std::div(worker, layout.replicas);
             std::copy_n(gpus.begin() + other.rank_of(stage, replica), layout.shards,
                         job.placement.begin() + layout.rank_of(stage, replica));
           }
         }
       }});
}

void add_second_communicators(const Scenario& scenario, std::vector<Remedy>& remedies) {
  const auto has_one = [](const Job& job) {
    if (!job.description) return false;
    const Training& layout = job.description->training;
    return layout.zero == 3 && layout.fsdp_communicators == 1 && layout.replicas_in_a_shard_group() > 1;
  };
  if (std::ranges::none_of(scenario.jobs, has_one)) return;
  remedies.push_back({Advice::Kind::fsdp_communicator,
                      "give FSDP a second communicator, so that gathers need not wait for reductions",
                      [=](Scenario& changed) {
                        for (Job& job : changed.jobs) {
                          if (!has_one(job)) continue;
                          job.description->training.fsdp_communicators = 2;
                          job.graph = training_graph(job.description->training, job.graph.file(),
                                                     job.description->kept_micro_batches);
                        }
                      }});
}

}  // namespace

void add_job_remedies(const Scenario& scenario, std::vector<Remedy>& remedies) {
  add_slow_ranks(scenario, remedies);
  add_placements(scenario, remedies);
  add_rank_orders(scenario, remedies);
  add_second_communicators(scenario, remedies);
}

}  // namespace echelon::sim
