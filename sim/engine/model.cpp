#include "sim/engine/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/input_error.h"
#include "base/text.h"
#include "sim/collectives/collectives.h"
#include "sim/engine/shared_gpus.h"
#include "workload/job/lanes.h"

namespace echelon::sim {
namespace {

/// Makes each of a job's patterns once, however many tasks use it.
class PatternChooser {
 public:
  PatternChooser(const Job& job, TrafficBuilder& builder)
      : job_(job), builder_(builder), latest_(job.graph.communicators().size()) {}

  /// A communicator mostly repeats its last operation, which saves looking it up.
  std::uint32_t pattern_of(TaskIndex index) {
    const Task& task = job_.graph[index];
    auto& [previous, pattern] = latest_[job_.graph.communicator_of(index)];
    const bool repeats = previous != nullptr && previous->transfer->kind == task.transfer->kind &&
                         previous->transfer->size == task.transfer->size && previous->ranks == task.ranks &&
                         previous->transfer->splits == task.transfer->splits;
    if (!repeats) pattern = choose(index);
    previous = &task;
    return pattern;
  }

 private:
  enum class Algorithm { ring, tree, nvls };

  std::vector<GpuIndex> gpus_of(const Task& task, int lane) const {
    std::vector<GpuIndex> gpus;
    for (const int rank : ranks_in_lane(job_.graph, task, task.ranks, lane))
      gpus.push_back(job_.placement[rank]);
    return gpus;
  }

  std::uint32_t choose(TaskIndex index) {
    // NCCL's tables rate NVLS between hosts lower than it runs, so large all-reduces take the ring.
    constexpr double kRatedShareOfNvls = 0.8;
    const Task& task = job_.graph[index];
    const AllReduceAlgorithm wanted = builder_.topology().rules.allreduce;
    // Merged exchanges are often gathers and reduce-scatters.
    if (task.transfer->kind != TransferKind::allreduce || task.transfer->merged > 0 ||
        wanted == AllReduceAlgorithm::ring)
      return find(index, Algorithm::ring);
    const std::uint32_t ring = find(index, Algorithm::ring);
    const bool leaves_hosts = builder_.pattern(ring).leaves_hosts;
    const bool nvls = can_use_nvls(builder_.topology(), gpus_of(task, 0));
    if (!leaves_hosts && !nvls) return ring;
    const std::uint32_t tree = find(index, nvls ? Algorithm::nvls : Algorithm::tree);
    const auto bytes = static_cast<double>(task.transfer->size.count);
    const double rated =
        builder_.pattern(tree).time_alone(nvls && leaves_hosts ? bytes / kRatedShareOfNvls : bytes);
    return wanted == AllReduceAlgorithm::tree || rated < builder_.pattern(ring).time_alone(bytes) ? tree
                                                                                                  : ring;
  }

  std::uint32_t find(TaskIndex index, Algorithm algorithm) {
    const Task& task = job_.graph[index];
    if (task.transfer->splits) return make(task, algorithm, 1);
    key_.assign(task.ranks.begin(), task.ranks.end());
    key_.push_back(8 * static_cast<int>(task.transfer->kind) + 2 * static_cast<int>(algorithm) +
                   (task.transfer->among_lanes ? 1 : 0));
    const auto [entry, is_new] = patterns_.try_emplace(key_);
    if (!is_new) return entry->second;
    const std::size_t repeats = job_.graph.communicators()[job_.graph.communicator_of(index)].tasks.size();
    return entry->second = make(task, algorithm, repeats);
  }

  std::uint32_t make(const Task& task, Algorithm algorithm, std::size_t repeats) {
    constexpr double kMostFlows = 17e6;
    const int copies = copies_of(job_.graph, task);
    const auto ranks = static_cast<double>(task.ranks.size()) * job_.graph.lanes() / copies;
    const bool all_pairs = task.transfer->kind == TransferKind::alltoall;
    if (all_pairs && (flows_ += ranks * ranks * copies) > kMostFlows) {
      throw InputError(
          {job_.graph.file(), task.line},
          fmt::format("with {}, the job's all-to-alls are above the limit of {:.0f} pairs of ranks",
                      quote(task.id), kMostFlows));
    }
    builder_.begin_pattern(
        task.transfer->kind, static_cast<std::size_t>(ranks),
        static_cast<double>(task.transfer->size.count * repeats) / (all_pairs ? ranks : 1));
    for (int lane = 0; lane < copies; ++lane) {
      const std::vector<GpuIndex> gpus = gpus_of(task, lane);
      if (task.transfer->splits) {
        add_uneven_alltoall(builder_, gpus, *task.transfer->splits);
      } else if (algorithm == Algorithm::ring) {
        add_operation(builder_, task.transfer->kind, gpus);
      } else {
        add_tree_allreduce(builder_, gpus, algorithm == Algorithm::nvls);
      }
    }
    return builder_.end_pattern();
  }

  const Job& job_;
  TrafficBuilder& builder_;
  std::vector<std::pair<const Task*, std::uint32_t>> latest_;  // By communicator.
  std::vector<int> key_;
  std::unordered_map<std::vector<int>, std::uint32_t, boost::hash<std::vector<int>>> patterns_;
  double flows_ = 0;
};

void add_what_is_left_out(JobModel& job) {
  const JobGraph& graph = job.graph();
  const auto& [from, to, times] = graph.left_out();
  if (times == 0) return;
  job.compute_left_out.resize(graph.rank_count() / graph.lanes());
  std::map<std::uint32_t, double> bytes;
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    const Step& step = job.steps[task];
    if (!graph[task].repeats) continue;
    (step.is_transfer() ? bytes[step.pattern] : job.compute_left_out[step.worker]) += times * step.amount;
    if (!step.is_transfer()) job.compute += times * step.amount * graph.lanes();
  }
  job.bytes_left_out.assign(bytes.begin(), bytes.end());
  const auto end_of = [&](const std::vector<TaskIndex>& tasks) {
    const auto finish = [&](TaskIndex task) { return job.timeline.finish(task); };
    return finish(std::ranges::max(tasks, {}, finish));
  };
  job.time_left_out = times * (end_of(to) - end_of(from));
}

JobModel model_of(const Job& job, TrafficBuilder& builder) {
  const JobGraph& graph = job.graph;
  std::vector<double> stretch(graph.rank_count() / graph.lanes());
  const std::vector<double> by_rank = stretches_of(job);
  for (int rank = 0; rank < graph.rank_count(); ++rank)
    stretch[rank / graph.lanes()] = std::max(stretch[rank / graph.lanes()], by_rank[rank]);

  JobModel model{&job, std::vector<Step>(graph.tasks().size())};
  std::vector<Seconds> durations(graph.tasks().size());
  PatternChooser chooser(job, builder);
  for (TaskIndex index = 0; index < model.steps.size(); ++index) {
    const Task& task = graph[index];
    Step& step = model.steps[index];
    step.dependencies = graph.dependencies(index).size();
    step.worker = task.ranks[0] / graph.lanes();
    if (task.transfer) {
      step.amount = static_cast<double>(task.transfer->size.count);
      step.pattern = chooser.pattern_of(index);
      if (task.is_send()) step.receiver = task.ranks[1] / graph.lanes();
      step.spans_workers = !task.is_send() && task.ranks.size() > 1;
      step.merged = std::max(task.transfer->merged, 1);
      durations[index] = Seconds{builder.pattern(step.pattern).time_alone(step.amount, step.merged)};
    } else if (task.idle) {
      durations[index] = task.compute;
      step.amount = task.compute.count();
      step.idle = true;
    } else {
      durations[index] = task.compute * stretch[step.worker];
      step.amount = durations[index].count();
      model.compute += step.amount * graph.lanes();
    }
  }
  model.timeline = uncontended_timeline(graph, std::move(durations));
  add_what_is_left_out(model);
  if (job.description && job.description->training.servers == 0) return model;
  for (const auto& [name, members, arrangement] : model.flows().all) {
    if (members.size() <= kMostExactFlows ||
        model.timeline.start[members.front()] != model.timeline.start[members.back()])
      continue;
    for (const TaskIndex member : members) model.steps[member].in_a_crowd = true;
  }
  return model;
}

}  // namespace

const JobModel::Flows& JobModel::flows() const {
  std::call_once(derived->once, [&] {
    derived->all = derive_echelon_flows(graph(), timeline);
    derived->memberships.resize(steps.size());
    for (std::uint32_t flow = 0; flow < derived->all.size(); ++flow) {
      const auto& [name, members, arrangement] = derived->all[flow];
      for (std::size_t i = 0; i < members.size(); ++i)
        derived->memberships[members[i]] = {flow, static_cast<std::uint32_t>(members.size()), arrangement[i]};
    }
  });
  return *derived;
}

std::vector<double> stretches_of(const Job& job) {
  std::vector<double> stretches(job.graph.rank_count(), 1);
  for (const auto [rank, slowdown] : job.stragglers)
    stretches[rank] = std::max(stretches[rank], 1 + slowdown);
  for (std::size_t rank = 0; rank < job.stretches.size(); ++rank) stretches[rank] *= job.stretches[rank];
  return stretches;
}

std::vector<int> workers_of(const JobGraph& graph, TaskIndex task) {
  std::vector<int> workers = graph[task].ranks;
  for (int& worker : workers) worker /= graph.lanes();
  return workers;
}

OperationFacts facts_of(const Task& task) {
  const Operation operation = operation_of(task.transfer->kind);
  const Bytes size{task.transfer->size.count /
                   (task.transfer->kind == TransferKind::alltoall ? task.ranks.size() : 1)};
  return {operation, size, infer_role(operation, size)};
}

Model::Model(const Scenario& scenario, const std::vector<int>& steering_order, bool merges_links,
             PathOptions paths)
    : scenario_(scenario), paths_(paths), jobs_(scenario.jobs.size()) {
  paths.draw += scenario.hardware.seed - Hardware().seed;
  TrafficBuilder builder(scenario.topology, !steering_order.empty(), paths);
  for (std::size_t turn = 0; turn < jobs_.size(); ++turn) {
    const std::size_t job = steering_order.empty() ? turn : steering_order[turn];
    builder.begin_job(scenario.jobs[job].route_seed.value_or(job));
    jobs_[job] = model_of(scenario.jobs[job], builder);
    rank_count_ += scenario.jobs[job].graph.rank_count();
  }
  traffic_ = std::move(builder).finish(merges_links);
  std::vector<double> seconds(traffic_.capacities.size());
  for (JobModel& job : jobs_) add_loads(job, seconds);
  count_gpus();
}

void Model::count_gpus() {
  std::vector<std::uint32_t> numbers;
  for (const int ranks : ranks_on_gpus(scenario_)) {
    gpu_count_ += ranks > 0 ? 1 : 0;
    numbers.push_back(ranks > 1 ? shared_gpu_count_++ : kNone);
  }
  if (shared_gpu_count_ == 0) return;
  for (JobModel& job : jobs_) {
    for (const GpuIndex gpu : job.job->placement) job.shared_gpus.push_back(numbers[gpu]);
  }
}

void Model::add_loads(JobModel& job, std::vector<double>& seconds) const {
  std::vector<double> bytes(traffic_.patterns.size());
  for (const Step& step : job.steps) {
    if (step.is_transfer()) bytes[step.pattern] += step.amount;
  }
  for (const auto& [pattern, left_out] : job.bytes_left_out) bytes[pattern] += left_out;
  for (std::size_t pattern = 0; pattern < bytes.size(); ++pattern) {
    if (bytes[pattern] == 0) continue;
    for (const FlowShape& flow : traffic_.flows_of(traffic_.patterns[pattern])) {
      for (const auto [link, load] : traffic_.links_of(flow)) {
        if (seconds[link] == 0) job.loads.push_back({link});
        seconds[link] += bytes[pattern] * flow.share * load / traffic_.capacities[link];
      }
    }
  }
  for (LinkLoad& load : job.loads) load.seconds = std::exchange(seconds[load.link], 0);
}

std::size_t Model::size() const {
  constexpr std::size_t kUsesForATask = 4;
  std::size_t items = traffic_.link_uses.size() / kUsesForATask + 1;
  for (const JobModel& job : jobs_) items += job.steps.size();
  return items;
}

std::size_t Model::threads_that_fit() const {
  constexpr std::size_t kItemsInAll = 4'000'000;
  return std::max<std::size_t>(1, kItemsInAll / size());
}

std::vector<std::vector<int>> Model::neighbours() const {
  std::vector<std::vector<int>> neighbours(jobs_.size());
  if (jobs_.size() == 1) return neighbours;
  std::vector<std::vector<int>> users(traffic_.capacities.size());
  for (int job = 0; job < std::ssize(jobs_); ++job) {
    for (const LinkLoad& load : jobs_[job].loads) users[load.link].push_back(job);
  }
  for (int job = 0; job < std::ssize(jobs_); ++job) {
    std::set<int> others;
    for (const LinkLoad& load : jobs_[job].loads)
      others.insert(users[load.link].begin(), users[load.link].end());
    others.erase(job);
    neighbours[job].assign(others.begin(), others.end());
  }
  return neighbours;
}

}  // namespace echelon::sim
