#pragma once

#include <boost/container/small_vector.hpp>

#include "sim/engine/engine.h"

namespace echelon::sim {

/// What each of a job's ranks is doing, and for how long it has done each thing. A worker is a rank
/// with its lanes.
class Workers {
 public:
  explicit Workers(const JobModel& job)
      : job_(job), workers_(job.graph().rank_count() / job.graph().lanes()) {}

  /// Whether the worker thereby begins or ceases to compute.
  bool on_compute(std::uint32_t index, TaskIndex task, bool starts, double now) {
    auto& running = account(index, now).computations;
    if (starts) running.push_back(task);
    if (!starts) running.erase(std::find(running.begin(), running.end(), task));
    return running.size() == (starts ? 1 : 0);
  }

  /// Calls `on_overlap(task)` for each computation that now has a collective beside it, or has lost it.
  template <typename Callback>
  void on_transfer(TaskIndex index, bool starts, double now, Callback on_overlap) {
    const Step& step = job_.steps[index];
    const auto note = [&](std::uint32_t at) {
      Worker& worker = account(at, now);
      worker.transfers += starts ? 1 : -1;
      if (step.receiver != kNone || (starts ? worker.collectives++ : --worker.collectives) > 0) return;
      for (const TaskIndex computation : worker.computations) on_overlap(computation);
    };
    if (step.spans_workers) {
      for (const int rank : job_.graph()[index].ranks) note(rank / job_.graph().lanes());
      return;
    }
    note(step.worker);
    if (step.receiver != kNone) note(step.receiver);
  }

  void on_wait(std::uint32_t index, bool starts, double now) { account(index, now).waits += starts ? 1 : -1; }

  bool in_collective(std::uint32_t index) const { return workers_[index].collectives > 0; }

  bool is_computing(std::uint32_t index) const { return !workers_[index].computations.empty(); }

  /// Call when an iteration ends, and so nothing is running. Otherwise it lacks what is under way.
  void report(JobOutcome& outcome) const {
    const auto count = static_cast<double>(workers_.size());
    outcome.computing = Seconds{totals_[1][0] / count};
    outcome.overlapped = Seconds{totals_[1][1] / count};
    outcome.exposed = Seconds{totals_[0][1] / count};
    outcome.on_the_host = Seconds{on_the_host_ / count};
  }

  void report_busy(double now, JobOutcome& outcome) const {
    outcome.busy.reserve(workers_.size());
    outcome.stacked = stacked_;
    outcome.first_stacked = first_stacked_;
    for (const Worker& worker : workers_) {
      outcome.busy.push_back(worker.busy + (worker.computations.empty() ? 0 : now - worker.since));
      outcome.stacked += worker.stacked_until(now);
    }
  }

 private:
  struct Worker {
    boost::container::small_vector<TaskIndex, 2> computations;
    int transfers = 0;
    int collectives = 0;
    int waits = 0;
    double since = 0;
    double busy = 0;

    double stacked_until(double now) const {
      return computations.size() > 1 ? static_cast<double>(computations.size() - 1) * (now - since) : 0;
    }
  };

  Worker& account(std::uint32_t index, double now) {
    Worker& worker = workers_[index];
    totals_[worker.computations.empty() ? 0 : 1][worker.transfers > 0 ? 1 : 0] += now - worker.since;
    if (worker.computations.empty() && worker.transfers == 0 && worker.waits > 0)
      on_the_host_ += now - worker.since;
    if (!worker.computations.empty()) worker.busy += now - worker.since;
    if (const double stacked = worker.stacked_until(now); stacked > 0) {
      stacked_ += stacked;
      if (!first_stacked_) first_stacked_.emplace(worker.computations[0], worker.computations[1]);
    }
    worker.since = now;
    return worker;
  }

  const JobModel& job_;
  std::vector<Worker> workers_;
  double totals_[2][2] = {};  // By whether computing, and whether transferring.
  double on_the_host_ = 0;
  double stacked_ = 0;
  std::optional<std::pair<TaskIndex, TaskIndex>> first_stacked_;
};

}  // namespace echelon::sim
