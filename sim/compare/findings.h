#pragma once

// What reports pick out of a comparison.

#include "sim/compare/comparison.h"

namespace echelon::sim {

struct BusyLink {
  std::string name;
  std::uint32_t alike;  ///< Further links that carry the same flows.
  BitRate rate;
  Bytes carried;
  double utilisation;
  std::uint32_t index;  ///< In the run's traffic.
};

/// Busiest first.
std::vector<BusyLink> busiest_links(const PolicyRun& run, std::size_t most);

struct CongestedLink {
  std::string name;
  LinkCounters counters;
  std::uint32_t index;
};

/// For packets: the links whose queues, pauses and repeats cost them the most time, worst first. With `also`,
/// a link ranks by the worse of the two runs.
std::vector<CongestedLink> congested_links(const PolicyRun& run, std::size_t most,
                                           const PolicyRun* also = nullptr);

struct LateFlow {
  const EchelonFlow* flow;
  Seconds mean;
  Seconds worst;
  Seconds slack;  ///< The tardiness that every member could afford.
};

/// A job's EchelonFlows, those furthest past their slack first.
std::vector<LateFlow> latest_flows(const PolicyRun& run, std::size_t job, std::size_t most);

/// A job's mean iteration, for a rank in the mean. Absent if it finished none.
struct IterationSplit {
  Seconds whole;
  Seconds compute;     ///< With `overlapped`, all of its computation.
  Seconds overlapped;  ///< Computation with a transfer under way.
  Seconds exposed;     ///< Its own transfers, with nothing to compute.
  Seconds idle;        ///< Waiting for other ranks, or for its host.
  Seconds host;        ///< The part of that for its host.
};
std::optional<IterationSplit> split_of(const JobOutcome& job);

/// A sentence for each job that ran several computations at once on one rank.
std::vector<std::string> notes_on_overlap(const PolicyRun& run);

struct TrialSummary {
  double gpu_busy = 0;  ///< Means.
  double fair_gpu_busy = 0;
  double gain = 0;
  double least_gain = kInfinity;
  double slowest_job = kInfinity;  ///< The least of the jobs' mean gains.
};
/// The run must have trials.
TrialSummary summarise_trials(const PolicyRun& run, const PolicyRun& fair);

/// A rank of a replayed trace that was the last to reach collectives.
struct LateRank {
  int rank;
  int collectives;
  Seconds waited;  ///< By the median member, in all of those.
};
/// Those that kept others waiting longest, first.
std::vector<LateRank> late_ranks(const PolicyRun& run, std::size_t most);

/// Less than this is within the model's own noise.
constexpr double kLeastRealGain = 1.005;

/// `echelon` if it gains anything. Otherwise the best of the others that gain.
const PolicyRun& leading_run(const Comparison& comparison);

/// A sentence or two: what there is to gain or, if nothing, why.
std::string verdict_of(const Comparison& comparison);

/// A policy's gain over the draws of the ECMP hash. Without ECMP there is just one.
struct GainOverDraws {
  std::size_t count;
  double mean, least, most;
};
GainOverDraws gain_over_draws(const PolicyRun& run, const PolicyRun& fair);

}  // namespace echelon::sim
