#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "base/clock.h"
#include "base/hash.h"
#include "bench/driver/job_player.h"
#include "tests/rig/programs.h"
#include "workload/job/lanes.h"
#include "workload/scenario/scenario.h"

namespace echelon::rig {
namespace {

constexpr int kDefaultIterations = 3;

/// What a job's processes share. Dependencies go through it, so any task may wait for any other.
struct Stage {
  const Job& job;
  int iterations;
  std::span<Meeting> meetings = shared_array<Meeting>(job.graph.communicators().size());
  std::span<Counter> finishes =
      shared_array<Counter>(job.graph.tasks().size());            // By each of a task's ranks.
  std::atomic<int>& last = shared_array<std::atomic<int>>(1)[0];  // 0 until rank 0 has seen the stop file.
  std::span<double> times = shared_array<double>(iterations);
};

/// One rank. Like PyTorch, it queues a whole iteration ahead of the GPU, so receives are posted early.
class Player {
 public:
  Player(const Stage& stage, int rank, const Nccl& nccl, const Options& options)
      : stage_(stage), graph_(stage.job.graph), rank_(rank), options_(options) {
    for (const auto [straggler, slowdown] : stage.job.stragglers)
      slowness_ *= straggler == rank ? 1 + slowdown : 1;
    for (std::size_t i = 0; i < graph_.communicators().size(); ++i) {
      const auto& [name, ranks, tasks] = graph_.communicators()[i];
      const auto position = std::find(ranks.begin(), ranks.end(), rank);
      if (position == ranks.end()) continue;
      std::size_t floats = 0;
      for (const TaskIndex task : tasks) floats = std::max(floats, call_of(task).count);
      comms_.try_emplace(i, nccl, stage.meetings[i], position - ranks.begin(), ranks.size(),
                         Bytes{floats * sizeof(float)});
    }
  }

  /// Returns when every rank has finished it. With `check`, every transfer's data is verified.
  Seconds play_iteration(bool check) {
    ++iteration_;
    collectives_ = 0;
    const Nanoseconds began = now();
    for (const TaskIndex task : graph_.order()) {
      const std::vector<int>& ranks = graph_[task].ranks;
      if (std::find(ranks.begin(), ranks.end(), rank_) != ranks.end()) enqueue(task, check);
    }
    for (auto& [index, comm] : comms_) comm.synchronize();
    for (const TaskIndex task : graph_.order()) await(task, iteration_);
    return now() - began;
  }

 private:
  /// From 0 to 1, and the same on every rank. The first iteration, which makes the connections, is whole.
  double draw(TaskIndex index, int purpose) const {
    return iteration_ <= 1 ? 1 : uniform_from(mix(mix(options_.seed, purpose), mix(iteration_, index)));
  }

  Call call_of(TaskIndex index) const {
    const double scale = options_.scale * (options_.varies_sizes ? (1 + draw(index, 0)) / 2 : 1);
    Task task = graph_[index];
    task.transfer->size.count =
        static_cast<std::uint64_t>(static_cast<double>(task.transfer->size.count) * scale);
    return driver::call_for(task, graph_.communicators()[graph_.communicator_of(index)].ranks, rank_);
  }

  /// A rank enters a collective once its own work is done, and waits for the others there.
  std::vector<TaskIndex> awaited_before(TaskIndex index) const {
    const Task& task = graph_[index];
    const bool waits_inside = task.transfer && !task.is_send() && !is_rooted(task.transfer->kind);
    std::vector<TaskIndex> awaited;
    for (const TaskIndex dependency : graph_.dependencies(index)) {
      const std::vector<int>& ranks = graph_[dependency].ranks;
      const bool is_anothers = std::ranges::count(ranks, rank_) == 0 &&
                               std::ranges::find_first_of(ranks, task.ranks) != ranks.end();
      if (!waits_inside || !is_anothers) awaited.push_back(dependency);
    }
    return awaited;
  }

  bool omits(const Task& task) {
    const bool does = !task.is_send() &&
                      options_.omitted == std::vector{rank_, static_cast<int>(iteration_), collectives_++};
    if (does) fmt::print(stderr, "rank {} omits a collective\n", rank_);
    return does;
  }

  void await(TaskIndex task, std::uint32_t iteration) const {
    stage_.finishes[task].await(iteration * graph_[task].ranks.size());
  }

  /// Computations that the graph does not put in order may overlap, so they get separate streams.
  Stream& compute_stream(TaskIndex task) {
    auto assigned = stream_of_task_.find(task);
    if (assigned != stream_of_task_.end()) return streams_[assigned->second];
    const std::vector<TaskIndex>& after = graph_[task].after;
    const auto tail = std::find_first_of(tails_.begin(), tails_.end(), after.begin(), after.end());
    const std::size_t index = stream_of_task_[task] = tail - tails_.begin();
    if (tail == tails_.end()) {
      tails_.emplace_back();
      streams_.emplace_back();
    }
    tails_[index] = task;
    return streams_[index];
  }

  void enqueue(TaskIndex index, bool check) {
    const Task& task = graph_[index];
    Comm* comm = task.transfer ? &comms_.at(graph_.communicator_of(index)) : nullptr;
    Stream& stream = comm != nullptr ? comm->stream() : compute_stream(index);
    if (!task.is_send() || task.ranks[0] == rank_) {
      stream.enqueue([this, dependencies = awaited_before(index), iteration = iteration_] {
        for (const TaskIndex dependency : dependencies) await(dependency, iteration);
      });
    }
    if (comm == nullptr) {
      stream.enqueue(
          [time = task.compute * options_.scale * slowness_] { std::this_thread::sleep_for(time); });
    } else if (draw(index, 1) >= options_.skipped_share && !omits(task)) {
      const Call call = call_of(index);
      if (check) stream.enqueue([=] { comm->fill(call, index); });
      comm->enqueue(call);
      if (check) stream.enqueue([=] { comm->verify(call, index); });
    }
    stream.enqueue([this, index] { stage_.finishes[index].raise(); });
  }

  const Stage& stage_;
  const JobGraph& graph_;
  int rank_;
  const Options& options_;
  std::uint32_t iteration_ = 0;
  double slowness_ = 1;
  int collectives_ = 0;  // In this iteration.
  std::map<std::size_t, Comm> comms_;
  std::deque<Stream> streams_;
  std::vector<TaskIndex> tails_;  // The last task given to each stream.
  std::map<TaskIndex, std::size_t> stream_of_task_;
};

}  // namespace

int run_scenario(const Options& options) {
  Scenario scenario =
      load_scenario(options.scenario, {.topology_folders = {ECHELON_SOURCE_FOLDER "/topologies"},
                                       .reads_traces = false,
                                       .model_folders = {ECHELON_SOURCE_FOLDER "/models"}});
  for (Job& job : scenario.jobs) job.graph = unfolded(job.graph);
  std::deque<Stage> stages;
  std::vector<std::pair<const Stage*, int>> roles;
  // A scenario within one host would not use the network, so there each rank is a host to NCCL.
  const Topology& topology = scenario.topology;
  std::set<std::uint32_t> hosts;
  for (const Job& job : scenario.jobs) {
    for (const GpuIndex gpu : job.placement) hosts.insert(topology.host_index_of(gpu));
  }
  std::vector<Place> places;
  for (const Job& job : scenario.jobs) {
    stages.push_back(
        {job, options.iterations > 0 ? options.iterations : job.iterations.value_or(kDefaultIterations)});
    for (int rank = 0; rank < job.graph.rank_count(); ++rank) {
      roles.emplace_back(&stages.back(), rank);
      const GpuIndex gpu = job.placement[rank];
      const Host& host = topology.host_of(gpu);
      Place& place = places.emplace_back(static_cast<int>(topology.host_index_of(gpu)));
      if (hosts.size() > 1) place = {place.host, static_cast<int>(gpu - host.first_gpu), host.shape.gpus};
    }
  }

  Counter& warmed_up = shared_array<Counter>(1)[0];
  const int status = run_processes(options, places, [&](int process, const Nccl& nccl) {
    const auto [stage, rank] = roles[process];
    setenv("RANK", std::to_string(rank).c_str(), 1);
    setenv("ECHELON_JOB", stage->job.name.c_str(), 1);
    Player player(*stage, rank, nccl, options);
    player.play_iteration(true);  // Also makes the connections.
    warmed_up.raise();
    warmed_up.await(places.size());
    std::this_thread::sleep_for(stage->job.start * options.scale);
    for (int played = 0; played < stage->iterations && (stage->last == 0 || played < stage->last); ++played) {
      if (rank == 0 && stage->last == 0 && std::filesystem::exists(options.stop_file))
        stage->last = played + 2;
      const Seconds taken = player.play_iteration(options.check_all);
      if (rank == 0) stage->times[played] = taken.count();
    }
  });
  if (status != 0) return status;
  nlohmann::json jobs;
  for (const Stage& stage : stages) {
    jobs.push_back({{"name", stage.job.name},
                    {"iteration_s", std::vector(stage.times.begin(),
                                                std::find(stage.times.begin(), stage.times.end(), 0))}});
  }
  fmt::print("{}\n", nlohmann::json{{"jobs", jobs}}.dump());
  return 0;
}

}  // namespace echelon::rig
