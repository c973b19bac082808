#pragma once

#include <mutex>

#include "scheduler/policy/decision.h"
#include "sim/collectives/traffic_builder.h"
#include "workload/scenario/scenario.h"
#include "workload/timeline/echelon_flow.h"

namespace echelon::sim {

/// A coflow with more flows than this lets them linger; see FluidNetwork.
constexpr std::uint32_t kMostExactFlows = 256;

/// What the engine needs of a task, packed close.
struct Step {
  double amount = 0;              ///< Seconds of computation, stragglers included, or bytes.
  std::uint32_t pattern = kNone;  ///< kNone for a computation.
  std::uint32_t dependencies = 0;
  std::uint32_t worker = 0;        ///< Its first rank, counting a rank's lanes as one.
  std::uint32_t receiver = kNone;  ///< A send's other worker.
  std::uint32_t merged = 1;        ///< How many times its latency is paid.
  bool spans_workers = false;      ///< A collective of more than one.
  bool idle = false;
  bool in_a_crowd = false;  ///< One of a large coflow's sends, which all start together.

  bool is_transfer() const { return pattern != kNone; }
};

struct LinkLoad {
  std::uint32_t link;
  double seconds;
};

struct JobModel {
  const Job* job = nullptr;
  std::vector<Step> steps;  ///< By task.
  Timeline timeline;
  double compute = 0;  ///< GPU-seconds in an iteration.
  /// What a shortened iteration leaves out: seconds of computation by worker, and bytes by pattern.
  std::vector<double> compute_left_out;
  std::vector<std::pair<std::uint32_t, double>> bytes_left_out;
  Seconds time_left_out{0};     ///< With no contention. `timeline` is without it.
  std::vector<LinkLoad> loads;  ///< Of an iteration, by link.
  /// By rank: its GPU's number among those that have several ranks, or kNone. Empty if the model has none.
  std::vector<std::uint32_t> shared_gpus;

  struct Membership {
    std::uint32_t flow = 0;
    std::uint32_t members = 0;
    Seconds ideal_finish{0};  ///< From the flow's reference time.
  };
  struct Flows {
    std::vector<EchelonFlow> all;
    std::vector<Membership> memberships;  ///< By task.

    const EchelonFlow& of(TaskIndex transfer) const { return all[memberships[transfer].flow]; }
  };
  /// They take as long to derive as a run does, and most runs need none, so it is done when first asked.
  const Flows& flows() const;

  Seconds uncontended() const { return timeline.end + time_left_out; }
  const JobGraph& graph() const { return job->graph; }

  struct LazyFlows : Flows {
    std::once_flag once;
  };
  std::unique_ptr<LazyFlows> derived = std::make_unique<LazyFlows>();
};

/// By rank: how many times as long it computes, for its clock and as a straggler.
std::vector<double> stretches_of(const Job& job);

/// The ranks that take part in a task, counting a rank's lanes as one.
std::vector<int> workers_of(const JobGraph& graph, TaskIndex task);
/// What the plugin knows of a transfer when it has no plan or hint.
OperationFacts facts_of(const Task& task);

/// A scenario with its operations routed. Immutable, so runs on several threads may share it.
class Model {
 public:
  /// The scenario must outlive the model. With `steering_order`, the jobs in that order steer their
  /// connections to the least loaded paths. The scenario's seed draws the hash too. Throws InputError.
  explicit Model(const Scenario& scenario, const std::vector<int>& steering_order = {},
                 bool merges_links = true, PathOptions paths = {});

  const Scenario& scenario() const { return scenario_; }
  const Traffic& traffic() const { return traffic_; }
  const PathOptions& paths() const { return paths_; }
  bool is_in_packets() const { return paths_.in_packets; }
  const std::vector<JobModel>& jobs() const { return jobs_; }
  int rank_count() const { return rank_count_; }
  /// Those that have a rank, and those that have several.
  int gpu_count() const { return gpu_count_; }
  std::uint32_t shared_gpu_count() const { return shared_gpu_count_; }
  /// Its tasks and the links of its routes: a measure of what it takes to make and to run.
  std::size_t size() const;
  /// How many runs at once keep memory within a small multiple of the model's own.
  std::size_t threads_that_fit() const;
  /// For each job, the others that it shares a link with.
  std::vector<std::vector<int>> neighbours() const;

 private:
  void add_loads(JobModel& job, std::vector<double>& seconds) const;
  void count_gpus();

  const Scenario& scenario_;
  PathOptions paths_;
  Traffic traffic_;
  std::vector<JobModel> jobs_;
  int rank_count_ = 0;
  int gpu_count_ = 0;
  std::uint32_t shared_gpu_count_ = 0;
};

}  // namespace echelon::sim
