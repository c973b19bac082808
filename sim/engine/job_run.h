#pragma once

#include "sim/engine/late_receives.h"
#include "sim/engine/left_out.h"
#include "sim/engine/shared_gpus.h"
#include "sim/engine/transfers.h"
#include "sim/engine/workers.h"
#include "sim/network/time_queue.h"

namespace echelon::sim {

/// What the jobs of one run share. Times are in seconds.
struct World {
  const Model& model;
  const Scheduling& scheduling;
  const Trial& trial;
  Transfers transfers;
  TimeQueue timers;
  double now = 0;
  double draw = 0;
  std::vector<SharedGpu> shared_gpus;  ///< Empty unless overlap is measured.
};

/// Takes one job through its iterations. Each task has a timer in the world, and the job's start has one
/// more.
class JobRun {
 public:
  /// `learners` may be null.
  JobRun(World& world, std::uint32_t index, std::uint32_t first_timer, JobLearners* learners);

  std::uint32_t timer_count() const { return static_cast<std::uint32_t>(job_.steps.size()) + 1; }
  void on_timer(std::uint32_t timer);
  void on_sent(TaskIndex task, double arrival);

  bool finished() const { return finished_; }
  /// From 0 to 1, for a job with a number of iterations.
  double share_done() const;
  std::uint64_t tasks_run() const { return tasks_run_; }
  /// Throws InputError if the job is stuck.
  JobOutcome outcome() const;

 private:
  enum class State : std::uint8_t { waiting, held, running, stalled, done };

  JobOutcome simulated_outcome() const;
  void begin_iteration();
  void end_iteration();
  void start(TaskIndex task);
  void send(TaskIndex task, double bytes);
  void finish(TaskIndex task);
  void record_end(TaskIndex task);
  void note_compute(TaskIndex task, bool starts);
  void report_busy(JobOutcome& outcome) const;
  void note_transfer(TaskIndex task, bool starts);
  double compute_time(TaskIndex task) const;
  double stretch_of(TaskIndex task) const;
  const Service& service_of(TaskIndex task) const;

  World& world_;
  const Trial::Entry& entry_;
  const JobModel& job_;
  const JobOrder* order_ = nullptr;
  JobLearners* learners_;
  std::uint32_t index_;
  std::uint32_t first_timer_;
  std::optional<Workers> workers_;
  std::optional<FlowTracker> tracker_;
  std::optional<LateReceives> receives_;
  std::optional<SlotTimer> slot_timer_;
  std::optional<LeftOut> left_out_;

  std::vector<std::uint32_t> waits_;
  std::vector<State> states_;
  std::vector<std::uint32_t> spans_;  // In the recorder.
  std::vector<Timing> timings_;       // For the learners.
  std::size_t tasks_left_ = 0;
  double iteration_start_ = 0;
  std::optional<double> opening_;  // When this iteration's cycle opens.
  double compute_ = 0;             // Begun in this iteration, by one lane.
  std::uint64_t iteration_seed_ = 0;
  bool started_ = false;
  bool finished_ = false;
  std::uint64_t tasks_run_ = 0;
  JobOutcome outcome_;
};

}  // namespace echelon::sim
