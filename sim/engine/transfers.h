#pragma once

#include "sim/engine/coflow_ranker.h"
#include "sim/engine/job_learners.h"

namespace echelon::sim {

/// Turns running transfers into flows, treats them as the scheduling says, and reports their ends.
class Transfers {
 public:
  struct Request {
    std::uint32_t job;  ///< In the trial.
    TaskIndex task;
    const Step& step;
    double bytes;
    const Service& service;
    bool by_deadline;
    double iteration_start;
    const FlowTracker* tracker;  ///< Needed under Priority::backlog.
    std::size_t communicator;
    const JobLearners* learners;  ///< If they give the order.
  };

  struct Sent {
    std::uint32_t job;
    TaskIndex task;
    double arrival;  ///< When the last of its data is there.
  };

  Transfers(const Traffic& traffic, const Scheduling& scheduling, Network& network, bool count_bytes);

  /// The step's pattern must have flows, and `bytes` be above zero.
  void start(const Request& request, double now);

  /// The transfers whose last bytes have left by `due`. The result is valid until the next call.
  std::span<const Sent> take_sent(double now, double due);
  void settle(double now);

  /// For bytes that were not simulated.
  void count_as_sent(std::uint32_t pattern, double bytes) {
    if (!started_bytes_.empty()) started_bytes_[pattern] += bytes;
  }
  /// Adds the work done and, if they were counted, the bytes that each link has carried.
  void report(double now, Outcome& outcome) const;
  /// By a time up to the next event. They must be counted.
  std::vector<LinkCounters> counters(double time) const { return network_.counters(started_bytes_, time); }

 private:
  struct Running {
    Sent sent;
    std::uint32_t flows_left;
    std::uint32_t merged;
    double time_on_gpus;
    double soonest;  // When NCCL could have sent it all.
  };

  Treatment treatment_of(const Request& request, double now) const;

  const Traffic& traffic_;
  const Scheduling& scheduling_;
  Network& network_;
  std::optional<CoflowRanker> ranker_;
  std::vector<Running> running_;
  std::vector<std::uint32_t> free_;
  std::vector<Sent> sent_;
  bool have_met_ = false;
  std::vector<double> started_bytes_;  // By pattern.
};

}  // namespace echelon::sim
