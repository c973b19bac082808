#pragma once

#include "sim/engine/workers.h"

namespace echelon::sim {

/// Measures the stretch that a shortened iteration repeats, and adds the repeats to the job's outcome. They
/// take no time on the run's clock.
class LeftOut {
 public:
  explicit LeftOut(const JobModel& job)
      : job_(job), stretch_(job.graph().left_out()), signs_(job.steps.size()) {
    for (const TaskIndex task : stretch_.from) signs_[task] = -1;
    for (const TaskIndex task : stretch_.to) signs_[task] = 1;
  }

  void on_finish(TaskIndex task, double now, const std::optional<Workers>& workers) {
    if (signs_[task] == 0 || ++passed_[signs_[task] > 0 ? 1 : 0] % stretch_.from.size() != 0) return;
    JobOutcome parts;
    if (workers) workers->report(parts);
    const double factor = signs_[task] * stretch_.times;
    so_far_.time += factor * Seconds{now};
    so_far_.overlapped += factor * parts.overlapped;
    so_far_.exposed += factor * parts.exposed;
  }

  void on_iteration_end() { total_ = so_far_; }

  void add_to(JobOutcome& outcome) const {
    Seconds compute{0};
    for (std::size_t worker = 0; worker < job_.compute_left_out.size(); ++worker) {
      const double own = outcome.iterations * job_.compute_left_out[worker];
      if (!outcome.busy.empty()) outcome.busy[worker] += own;
      compute += Seconds{own};
    }
    outcome.compute += compute.count() * job_.graph().lanes();
    compute /= static_cast<double>(job_.compute_left_out.size());
    const Seconds overlapped = std::min(total_.overlapped, compute);
    outcome.overlapped += overlapped;
    outcome.computing += compute - overlapped;
    outcome.exposed += std::min(total_.exposed, std::max(total_.time - compute, Seconds{0}));
    outcome.left_out = total_.time;
    outcome.in_iterations += total_.time;
    outcome.running += total_.time;
  }

 private:
  struct Times {
    Seconds time{0};
    Seconds overlapped{0};
    Seconds exposed{0};
  };

  const JobModel& job_;
  const RepeatedStretch& stretch_;
  std::vector<signed char> signs_;  // By task: whether the stretch begins or ends with it.
  std::array<std::size_t, 2> passed_{};
  Times so_far_;
  Times total_;  // Of the whole iterations.
};

}  // namespace echelon::sim
