// A rank is late by its own doing if it takes longer than its replicas from one event to its next operation.
// One that only waits for a late rank starts as soon after that event as they do.

#include <fmt/core.h>

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "base/in_parallel.h"
#include "base/median.h"
#include "base/text.h"
#include "sim/diagnose/diagnosis.h"

namespace echelon::sim {
namespace {

/// Each rank is compared with so many of each of its groups.
constexpr std::size_t kMostReplicas = 5;
/// A rank must be late throughout these parts of the run.
constexpr std::size_t kMostParts = 8;
constexpr std::size_t kFewestParts = 3;

struct CallEvent {
  double time;
  std::uint32_t call;
  bool is_the_end;
};

bool is_a_collective(const Recording::Call& call) { return call.peer < 0; }

/// Its ranks all end together, so the one that spends the least time in it came last.
bool is_a_barrier(const Recording::Call& call) {
  return is_a_collective(call) && call.operation != Operation::broadcast &&
         call.operation != Operation::reduce;
}

class Timeline {
 public:
  explicit Timeline(const RecordedRank& rank) : rank_(rank), previous_collectives_(rank.calls.size()) {
    std::map<CommunicatorId, std::optional<std::uint32_t>> latest;
    for (std::uint32_t call = 0; call < rank.calls.size(); ++call) {
      if (is_a_collective(rank.calls[call]))
        previous_collectives_[call] = std::exchange(latest[rank.calls[call].communicator], call);
      const Timing& timing = rank.calls[call].timing;
      if (timing.ready < Timing::kNever) events_.push_back({timing.ready, call, false});
      if (timing.end < Timing::kNever) events_.push_back({timing.end, call, true});
    }
    std::ranges::stable_sort(events_, {}, &CallEvent::time);
  }

  /// Empty unless the other rank does the same work.
  std::optional<Lateness> against(const RecordedRank& other, Seconds iteration) const {
    const std::size_t per_iteration = calls_in_the_last(iteration);
    const std::size_t opening = std::max(rank_.calls_before, other.calls_before);
    const std::size_t end = end_of_the_likeness(other, opening);
    // The first iteration makes the connections.
    const std::size_t first =
        opening + (per_iteration > 0 ? per_iteration : (end - opening) / kMostParts) + 1;
    if (end <= first) return std::nullopt;
    const std::size_t parts =
        std::min((end - first + 1) / std::max<std::size_t>(per_iteration, 1), kMostParts);
    if (parts < kFewestParts) return std::nullopt;

    std::vector<double> delays(parts);
    double waited = 0;
    Timing span{Timing::kNever, 0};
    for (std::size_t at = 0; at < events_.size(); ++at) {
      const std::size_t index = events_[at].call + rank_.calls_before;
      if (events_[at].is_the_end || index < first || index >= end) continue;
      const Recording::Call& own = rank_.calls[events_[at].call];
      const Recording::Call& theirs = other.calls[index - other.calls_before];
      if (std::max({own.timing.end, theirs.timing.ready, theirs.timing.end}) == Timing::kNever) continue;
      span = {std::min(span.ready, own.timing.ready), std::max(span.end, own.timing.end)};
      delays[(index - first) * parts / (end - first)] += delay_at(at, other, end);
      const Recording::Communicator* shared = rank_.communicator_of(own);
      const Recording::Communicator* others = other.communicator_of(theirs);
      if (is_a_barrier(own) && shared != nullptr && others != nullptr && shared->hash == others->hash)
        waited += (theirs.timing.end - theirs.timing.ready) - (own.timing.end - own.timing.ready);
    }
    const double time = span.end - span.ready;
    if (time <= 0) return std::nullopt;
    return Lateness{rank_.rank, std::reduce(delays.begin(), delays.end()) / time, waited / time,
                    is_steady(delays)};
  }

 private:
  std::size_t calls_in_the_last(Seconds time) const {
    if (events_.empty() || time == Seconds{0}) return 0;
    const auto since =
        std::ranges::upper_bound(events_, events_.back().time - time.count(), {}, &CallEvent::time);
    std::uint32_t first = UINT32_MAX;
    for (auto event = since; event != events_.end(); ++event) first = std::min(first, event->call);
    return since == events_.end() ? 0 : rank_.calls.size() - first;
  }

  /// Counted from the run's first call. It is `opening` unless most of the two ranks' calls are alike.
  std::size_t end_of_the_likeness(const RecordedRank& other, std::size_t opening) const {
    const std::size_t last =
        std::min(rank_.calls_before + rank_.calls.size(), other.calls_before + other.calls.size());
    std::map<CommunicatorId, CommunicatorId> counterparts;
    std::size_t end = opening;
    for (; end < last; ++end) {
      const Recording::Call& own = rank_.calls[end - rank_.calls_before];
      const Recording::Call& theirs = other.calls[end - other.calls_before];
      if (own.operation != theirs.operation ||
          counterparts.try_emplace(own.communicator, theirs.communicator).first->second !=
              theirs.communicator)
        break;
    }
    return 2 * end >= opening + last ? end : opening;
  }

  /// Infinite if the other rank has no such event.
  double time_on(const RecordedRank& other, const CallEvent& event, std::size_t end) const {
    const std::size_t index = event.call + rank_.calls_before;
    if (index < other.calls_before || index >= end) return Timing::kNever;
    const Timing& timing = other.calls[index - other.calls_before].timing;
    return event.is_the_end ? timing.end : timing.ready;
  }

  /// A pipeline that is ahead has its collectives queued, so their starts say nothing of its work.
  bool is_queued_on(const RecordedRank& other, const CallEvent& event, std::size_t end) const {
    constexpr double kFarSooner = 0.25;
    const std::optional<std::uint32_t> previous = previous_collectives_[event.call];
    if (!is_a_stage_ || event.is_the_end || !previous) return false;
    return time_on(other, event, end) - time_on(other, {0, *previous, true}, end) <
           kFarSooner * (event.time - rank_.calls[*previous].timing.end);
  }

  /// Of the events that came before this start on both ranks, either rank's latest may be the one that it
  /// waited for. The one that excuses more is taken.
  double delay_at(std::size_t at, const RecordedRank& other, std::size_t end) const {
    constexpr std::size_t kFurthestBack = 32;
    if (is_queued_on(other, events_[at], end)) return 0;
    const double start_there = time_on(other, events_[at], end);
    std::optional<double> by_ours;
    double by_theirs = 0;
    double least_there = Timing::kNever;
    for (std::size_t back = 1; back <= std::min(at, kFurthestBack); ++back) {
      const CallEvent& earlier = events_[at - back];
      const double there = start_there - time_on(other, earlier, end);
      if (there < 0 || there >= least_there || is_queued_on(other, earlier, end)) continue;
      least_there = there;
      by_theirs = events_[at].time - earlier.time - there;
      if (!by_ours) by_ours = by_theirs;
    }
    return std::min(by_ours.value_or(0), by_theirs);
  }

  static bool is_steady(const std::vector<double>& delays) {
    constexpr double kConfidence = 0.995;
    const auto count = static_cast<double>(delays.size());
    const double mean = std::reduce(delays.begin(), delays.end()) / count;
    double squares = 0;
    for (const double delay : delays) squares += (delay - mean) * (delay - mean);
    const double standard_error = std::sqrt(squares / (count - 1) / count);
    return mean > quantile(boost::math::students_t(count - 1), kConfidence) * standard_error;
  }

  const RecordedRank& rank_;
  const bool is_a_stage_ = !std::ranges::all_of(rank_.calls, is_a_collective);
  std::vector<CallEvent> events_;
  std::vector<std::optional<std::uint32_t>> previous_collectives_;  // By call: that of its communicator.
};

/// Its largest group across hosts, by bytes, and its largest within one. A job's small collectives may join
/// ranks that do different work.
std::set<std::uint64_t> groups_of_replicas(const RecordedRank& rank) {
  std::array<std::map<std::uint64_t, double>, 2> bytes;
  for (const Recording::Call& call : rank.calls) {
    const Recording::Communicator* communicator = rank.communicator_of(call);
    if (communicator != nullptr && is_a_barrier(call))
      bytes.at(call.is_local ? 1 : 0)[communicator->hash] += static_cast<double>(call.size.count);
  }
  std::set<std::uint64_t> hashes;
  for (const auto& by_hash : bytes) {
    if (!by_hash.empty())
      hashes.insert(
          std::ranges::max_element(by_hash, {}, [](const auto& entry) { return entry.second; })->first);
  }
  return hashes;
}

double cost_of(const Lateness& lateness) { return std::min(lateness.own, lateness.waited_for); }

/// The replicas are spread over the group, so that a slow host is not compared with itself.
std::optional<Lateness> lateness_of(const RecordedJob& job, std::size_t process,
                                    const std::map<std::uint64_t, std::vector<std::size_t>>& processes) {
  const Timeline timeline(job.ranks[process]);
  std::optional<Lateness> worst;
  for (const std::uint64_t hash : groups_of_replicas(job.ranks[process])) {
    const std::vector<std::size_t>& members = processes.at(hash);
    const std::size_t place = std::ranges::lower_bound(members, process) - members.begin();
    const std::size_t count = std::min(members.size() - 1, kMostReplicas);
    std::vector<Lateness> all;
    for (std::size_t turn = 1; turn <= count; ++turn) {
      const std::size_t other = members[(place + turn * members.size() / (count + 1)) % members.size()];
      if (const std::optional<Lateness> one = timeline.against(job.ranks[other], job.iteration))
        all.push_back(*one);
    }
    if (all.empty()) continue;
    std::ranges::sort(all, {}, cost_of);
    const Lateness& median = all[(all.size() - 1) / 2];
    const double waited_for = std::max(median.waited_for, worst ? worst->waited_for : 0);
    if (!worst || cost_of(median) > cost_of(*worst)) worst = median;
    if (cost_of(*worst) < kLeastCost && worst->own < kLeastCost) worst->waited_for = waited_for;
  }
  return worst;
}

/// Among many ranks whose work varies, some are late by chance. The ranks' own spread says by how much.
double most_by_chance(const std::vector<Lateness>& lateness) {
  constexpr std::size_t kMany = 32;
  constexpr double kDeviationsInAMedianOne = 1.48;
  if (lateness.size() < kMany) return 0;
  std::vector<double> values(lateness.size());
  std::ranges::transform(lateness, values.begin(), &Lateness::own);
  const double median = median_of(values);
  for (double& value : values) value = std::abs(value - median);
  const double deviations = 1 + std::sqrt(2 * std::log(static_cast<double>(values.size())));
  return median + deviations * kDeviationsInAMedianOne * median_of(values);
}

std::string part_of_an_iteration(double share, Seconds iteration) {
  if (iteration == Seconds{0}) return fmt::format("{:.0f}% of the time", 100 * share);
  return to_string(share * iteration) + " in each iteration";
}

}  // namespace

std::vector<Lateness> measure_lateness(const RecordedJob& job) {
  std::map<std::uint64_t, std::vector<std::size_t>> processes;
  for (const auto& [hash, group] : job.groups) {
    std::set<std::size_t> own;
    for (const auto& [place, member] : group.members) own.insert(member.process);
    processes[hash].assign(own.begin(), own.end());
  }
  // A communicator whose place another process also claims has no members here.
  for (const RecordedRank& rank : job.ranks) {
    for (const auto& [id, communicator] : rank.communicators) {
      std::vector<std::size_t>& members = processes[communicator.hash];
      if (members.empty()) members.push_back(&rank - job.ranks.data());
    }
  }
  std::vector<std::optional<Lateness>> found(job.ranks.size());
  in_parallel(found.size(), found.size(),
              [&](std::size_t process) { found[process] = lateness_of(job, process, processes); });
  std::vector<Lateness> all;
  for (const std::optional<Lateness>& one : found) {
    if (one) all.push_back(*one);
  }
  return all;
}

std::vector<Fault> late_ranks(const RecordedJob& job, const std::vector<Lateness>& lateness) {
  // Beside a far later rank, a small delay may be an error in telling a victim's wait from its work.
  constexpr double kLeastOfTheWorst = 0.4;
  double least_own = std::max(kLeastCost, most_by_chance(lateness));
  for (const Lateness& one : lateness) {
    if (one.is_steady && cost_of(one) >= kLeastCost)
      least_own = std::max(least_own, kLeastOfTheWorst * one.own);
  }
  std::map<std::string, std::vector<Lateness>> by_host;
  std::vector<int> victims;
  for (const Lateness& one : lateness) {
    if (one.is_steady && cost_of(one) >= kLeastCost && one.own >= least_own) {
      by_host[std::ranges::lower_bound(job.ranks, one.rank, {}, &RecordedRank::rank)->host].push_back(one);
    } else if (one.waited_for >= kLeastCost && one.own < least_own) {
      victims.push_back(one.rank);
    }
  }
  std::vector<Fault> faults;
  for (const auto& [host, late] : by_host) {
    Fault& fault = faults.emplace_back(Fault{.kind = Fault::Kind::late_rank, .victims = victims});
    for (const Lateness& one : late) fault.ranks.push_back(one.rank);
    const Lateness& worst = *std::ranges::max_element(late, {}, cost_of);
    fault.share = cost_of(worst);
    fault.summary = fmt::format("Others wait for {}, on {}.", name_ranks(fault.ranks), printable(host));
    fault.evidence = fmt::format(
        "Between its operations, rank {} takes longer than ranks with the same work do, by {}. They wait for "
        "it in "
        "their collectives for {}.",
        worst.rank, part_of_an_iteration(worst.own, job.iteration),
        part_of_an_iteration(worst.waited_for, job.iteration));
    if (!victims.empty())
      fault.evidence += fmt::format(" Also late, but only through waiting: {}.", name_ranks(fault.victims));
  }
  return faults;
}

}  // namespace echelon::sim
