#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "sim/engine/model.h"
#include "sim/engine/recorder.h"
#include "sim/policy/coflow_order.h"
#include "workload/timeline/job_order.h"

namespace echelon::sim {

/// A policy, ready to run.
struct Scheduling {
  /// What comes first in the fabric. Equals share by their weights.
  enum class Order {
    planned,  ///< As the orders say.
    arrival,
    backlog  ///< By `rule`, anew whenever a transfer starts or ends.
  };

  Order priority = Order::planned;
  CoflowOrder::Rule rule = CoflowOrder::Rule::smallest_bottleneck;
  /// With a number, only what the plugin can do is done: each sender's gate keeps the order, and the
  /// fabric knows so many classes and nothing else.
  std::optional<int> classes;
  std::vector<JobOrder> orders;  ///< By job. Empty for one that does not run, or for fair sharing.

  bool learns = false;  ///< For packets, in place of `orders`: each rank learns its own as the job runs.

  /// A job has no order here only because learning one would take too long to simulate.
  bool lacks_a_learned_order = false;

  /// Whether it comes to fair sharing.
  bool orders_nothing() const;
  bool has_slots() const {
    return std::ranges::any_of(orders, [](const JobOrder& order) { return order.slots.has_value(); });
  }
};

/// By job and worker: the watts that it draws while computing, above those at rest.
using Draws = std::vector<std::vector<double>>;

/// Which jobs run, when and for how long.
struct Trial {
  struct Entry {
    int job;
    Seconds start;
    std::optional<int> iterations;  ///< Absent: until the horizon.
  };

  std::vector<Entry> jobs;
  std::optional<Seconds> horizon;
  Hardware hardware;
  bool detailed = false;                    ///< Also measure what only reports need.
  std::function<void(double)> on_progress;  ///< From 0 to 1.
  Recorder* recorder = nullptr;
  const Draws* draws = nullptr;
  /// Speeds and loads leave out each job's last, unfinished iteration, which is most of a short run's
  /// noise.
  bool whole_iterations = false;
  bool measures_overlap = false;  ///< For an exact `gpu_busy`. A detailed trial does anyway.

  /// For packets: iterations that each job runs first, in which the plugin learns and congestion control
  /// settles.
  int warm_up = 0;

  /// As the scenario has it. Without a horizon, a lone job runs once and several run for a few of the
  /// slowest one's iterations. Throws InputError for a run that would not end in any useful time.
  static Trial of(const Model& model);
  /// Whether of() would throw.
  static bool is_too_long(const Model& model);
  /// What its jobs would send between hosts with the network to themselves, warm-up included.
  double network_bytes(const Model& model) const;
  /// With this jitter and seed and, if there are several jobs, each one up to an iteration later.
  Trial jittered(const Model& model, double jitter, std::uint64_t seed) const;
};

struct FlowTardiness {
  Seconds total{0};
  Seconds worst = Seconds::min();
  int count = 0;
};

struct JobOutcome {
  double compute = 0;  ///< GPU-seconds.
  double gpu_busy = 0;
  double progress = 0;  ///< Iterations, with a share for one that was cut off.
  int iterations = 0;   ///< Whole ones.
  Seconds in_iterations{0};
  Seconds running{0};
  Seconds left_out{0};  ///< The part of those that a shortened iteration did not simulate.
  bool finished = false;
  Seconds warm_up_iteration{0};  ///< The mean, if there was a warm-up.

  // For a rank in the mean, over the whole iterations; only in a detailed trial.
  Seconds computing{0};                  ///< With no transfer of its own under way.
  Seconds overlapped{0};                 ///< Both at once.
  Seconds exposed{0};                    ///< A transfer, and no computation.
  Seconds on_the_host{0};                ///< Neither, while its host works or has yet to start.
  std::vector<FlowTardiness> tardiness;  ///< By EchelonFlow.
  std::vector<double> first_ends;        ///< By task, in seconds: when it ended in the first iteration.
  std::vector<double> busy;              ///< By worker: the seconds for which it computed, in the whole run.
  /// By rank: those of its busy seconds that count for other ranks on its GPU. Empty if no GPU is shared.
  std::vector<double> ceded;
  double stacked = 0;  ///< Seconds that computations ran beyond the first on their worker, summed.
  std::optional<std::pair<TaskIndex, TaskIndex>> first_stacked;  ///< Two that ran at once on one worker.

  /// Iterations a second.
  double speed() const { return running > Seconds{0} ? progress / running.count() : 0; }
};

struct Outcome {
  Seconds end{0};
  std::vector<JobOutcome> jobs;     ///< In the trial's order.
  double compute_load = 0;          ///< Compute time done, over ranks x the end. Gains are ratios of it.
  double gpu_busy = 0;              ///< The same over GPUs, with what ran at once on one GPU counted once.
  std::vector<LinkCounters> links;  ///< Only in a detailed trial.
  double peak_draw = 0;             ///< Only in a detailed trial with draws.
  bool transfers_met = false;       ///< Whether two ever ran at once.
  bool ranked_less_often = false;   ///< Too many coflows were running to order them at every event.
  std::uint64_t work = 0;           ///< The effort it took, in units that do not depend on the machine.
};

/// `compute_load` over that of fair sharing; where nothing computes, the geometric mean of that for each
/// job's progress.
double gain_of(const Outcome& outcome, const Outcome& fair);
/// A job's speed over its speed under fair sharing.
double gain_of(const JobOutcome& outcome, const JobOutcome& fair);
/// The least of the jobs' gains.
double slowest_job(const Outcome& outcome, const Outcome& fair);

/// Equal inputs give equal outcomes. Throws InputError, naming the operations, if a job can never finish.
Outcome simulate(const Model& model, const Scheduling& scheduling, const Trial& trial);

}  // namespace echelon::sim
