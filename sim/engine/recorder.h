#pragma once

#include <algorithm>
#include <vector>

#include "sim/network/network.h"
#include "workload/job/task.h"

namespace echelon::sim {

/// One run of a task. Times are in seconds.
struct TaskSpan {
  std::uint32_t job;
  TaskIndex task;
  int iteration;
  double start;
  double end = kInfinity;  ///< It stays so if the horizon cuts the task off.
  double ideal_end = 0;    ///< For a transfer: what its EchelonFlow asks for.

  bool ended() const { return end < kInfinity; }
};

/// Keeps what happened when, in a detailed trial.
struct Recorder {
  double until = kInfinity;  ///< Nothing that starts later is kept. It is brought forward at `most_spans`.
  std::size_t most_spans = 0;
  std::vector<std::uint32_t> links;  ///< Those to sample,
  double interval = kInfinity;       ///< and how often.

  std::vector<TaskSpan> spans;  ///< In the order of their starts.
  /// After each interval, the counters of each of `links`. A longest queue is the interval's own.
  std::vector<std::vector<LinkCounters>> samples;

  /// The span's index, or kNone if it is not kept.
  std::uint32_t begin(const TaskSpan& span) {
    if (spans.size() == most_spans) until = std::min(until, span.start);
    if (span.start > until || spans.size() == most_spans) return kNone;
    spans.push_back(span);
    return static_cast<std::uint32_t>(spans.size() - 1);
  }

  double next_sample() const {
    const double time = static_cast<double>(samples.size() + 1) * interval;
    return time < until + interval ? time : kInfinity;
  }
};

}  // namespace echelon::sim
