#pragma once

#include "sim/compare/comparison.h"
#include "sim/engine/recorder.h"

namespace echelon::sim {

/// A run, repeated to see what happened when.
struct History {
  const PolicyRun* run;
  Recorder recorded;
  std::vector<std::string> link_names;
  std::vector<std::vector<double>> link_loads;  ///< By link and interval, as a share of its rate.

  /// For packets: the links with the longest queues, pauses or losses. Their samples follow the others'.
  std::vector<std::string> congested_names;

  /// Whether the run went on after the recording stopped.
  bool is_partial() const { return recorded.until < run->outcome.end.count(); }
};

/// Up to `until`, with the links that are busiest under fair sharing.
History history_of(const Comparison& comparison, const PolicyRun& run, Seconds until);

/// Transfers of one kind, on communicators that are named alike.
struct Exposure {
  std::size_t job;
  std::string source;
  Seconds time;  ///< For the mean rank, in a whole iteration.
};

/// When a rank has nothing to compute, the transfers that it has under way share that time equally.
std::vector<Exposure> exposures_in(const History& history);

}  // namespace echelon::sim
