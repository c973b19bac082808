// Ranks meet in the calls of one Sequence by their numbers. So a hang shows as ranks that differ on a call,
// or as ranks that wait in a call that others have not reached.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/text.h"
#include "scheduler/learn/period.h"
#include "sim/diagnose/diagnosis.h"

namespace echelon::sim {
namespace {

using Sequence = Recording::Sequence;
/// The latest calls of a sequence that have no gap in their numbers.
using Calls = std::vector<const Recording::Call*>;

struct Wait {
  Fault::Place place;
  Bytes size;
  std::vector<std::size_t> waiting;  // These three are processes.
  std::vector<std::size_t> never_called;
  std::vector<std::size_t> never_began;
  int unrecorded = 0;
  std::vector<std::size_t> short_of_calls;  // Those that never began it, and have enqueued fewer than others.
};

bool is_open(const Recording::Call& call) { return call.timing.end == Timing::kNever; }

Signature what_it_is(const Recording::Call* call) {
  return mix(static_cast<int>(call->operation), call->size.count);
}

std::string name_of_a_call(const Recording::Call& call) {
  return fmt::format("{} of {}", name_of(call.operation), to_string(call.size));
}

class HangSearch {
 public:
  explicit HangSearch(const RecordedJob& job) : job_(job), sequences_(job.ranks.size()) {
    for (std::size_t process = 0; process < job.ranks.size(); ++process) {
      for (const auto* calls : {&job.ranks[process].calls, &job.ranks[process].last_calls}) {
        for (const Recording::Call& call : *calls) add(call, sequences_[process][Sequence::of(call)]);
      }
    }
  }

  std::optional<Fault> run() {
    for (const auto& [hash, group] : job_.groups) {
      if (std::optional<Fault> fault = find_a_difference(hash, group)) return fault;
    }
    if (job_.longest_stall() < longest_pause()) return std::nullopt;
    for (const auto& [hash, group] : job_.groups) {
      add_the_wait_in_a_collective(hash, group);
      add_the_waits_for_peers(hash, group);
    }
    return waits_.empty() ? std::nullopt : std::optional(blame(job_.longest_stall()));
  }

 private:
  Seconds longest_pause() const {
    if (job_.iteration == Seconds{0}) return RecordedJob::kLongestPauseAtTheStart;
    // Ranks come to a halt at different times. One that has recorded no stall long after the others has
    // stopped.
    const bool have_all_stalled = std::ranges::count(job_.ranks, Seconds{0}, &RecordedRank::stalled_for) == 0;
    return have_all_stalled ? std::max(Seconds{2}, 2 * job_.iteration) : Seconds{2} + 4 * job_.iteration;
  }

  static void add(const Recording::Call& call, Calls& calls) {
    const std::uint64_t number = call.number.value_or(0);
    const std::uint64_t first = calls.empty() ? number : calls[0]->number.value_or(0);
    if (number < first) return;
    if (number - first > calls.size()) calls.clear();
    // A stall's record may be older than the call's own.
    if (calls.empty() || number - first == calls.size()) calls.push_back(&call);
  }

  const Calls& calls_of(std::size_t process, const Sequence& sequence) const {
    static const Calls none;
    const auto found = sequences_[process].find(sequence);
    return found == sequences_[process].end() ? none : found->second;
  }

  static const Recording::Call* call_in(const Calls& calls, std::uint64_t number) {
    const std::uint64_t place = calls.empty() ? 0 : number - calls[0]->number.value_or(0);
    return place < calls.size() ? calls[place] : nullptr;
  }

  /// The oldest call that was under way at the stall.
  const Recording::Call* head_of(std::size_t process, const Sequence& sequence) const {
    const RecordedRank& rank = job_.ranks[process];
    for (const Recording::Call& call : std::span(rank.last_calls).last(rank.pending)) {
      if (is_open(call) && Sequence::of(call) == sequence) return &call;
    }
    return nullptr;
  }

  std::vector<int> ranks_of(const auto& processes) const {
    std::vector<int> ranks;
    ranks.reserve(processes.size());
    for (const std::size_t process : processes) ranks.push_back(job_.ranks[process].rank);
    return ranks;
  }

  /// Whether the call is what the earlier ones would lead to.
  static bool keeps_its_pattern(const Calls& calls, std::uint64_t number) {
    std::vector<Signature> earlier(number - calls[0]->number.value_or(0));
    std::transform(calls.begin(), calls.begin() + std::ssize(earlier), earlier.begin(), what_it_is);
    const std::size_t period = find_repetition(earlier, earlier.size()).period;
    return period > 0 && earlier[earlier.size() - period] == what_it_is(calls[earlier.size()]);
  }

  std::optional<std::uint64_t> first_difference(const RecordedJob::Group& group) const {
    const Calls* longest = nullptr;
    for (const auto& [place, member] : group.members) {
      const Calls& calls = calls_of(member.process, {member.id});
      if (!calls.empty() && (longest == nullptr || calls.back()->number > longest->back()->number))
        longest = &calls;
    }
    std::optional<std::uint64_t> first;
    for (const auto& [place, member] : group.members) {
      for (const Recording::Call* call : calls_of(member.process, {member.id})) {
        const std::uint64_t number = call->number.value_or(0);
        const Recording::Call* other = call_in(*longest, number);
        if (other != nullptr && what_it_is(other) != what_it_is(call))
          first = std::min(first.value_or(number), number);
      }
    }
    return first;
  }

  std::optional<Fault> find_a_difference(std::uint64_t hash, const RecordedJob::Group& group) const {
    const std::optional<std::uint64_t> number = first_difference(group);
    if (!number) return std::nullopt;
    struct Side {
      const Recording::Call* call = nullptr;
      bool keeps_its_pattern = false;
      std::vector<int> ranks;
    };
    std::map<Signature, Side> sides;
    for (const auto& [place, member] : group.members) {
      const Calls& calls = calls_of(member.process, {member.id});
      const Recording::Call* call = call_in(calls, *number);
      if (call == nullptr) continue;
      Side& side = sides[what_it_is(call)];
      if (side.call == nullptr) side = {call, keeps_its_pattern(calls, *number)};
      side.ranks.push_back(job_.ranks[member.process].rank);
    }
    const auto weight = [](const auto& entry) {
      return std::pair(entry.second.ranks.size(), entry.second.keeps_its_pattern);
    };
    auto& right = *std::ranges::max_element(sides, {}, weight);
    Fault fault{.kind = Fault::Kind::stuck,
                .place = Fault::Place{hash, right.second.call->operation, *number}};
    std::vector<std::string> said;
    for (auto& side : sides) {
      // With nothing to choose between two sides, both are named.
      const bool is_right = &side == &right && std::ranges::count(sides, weight(right), weight) == 1;
      std::ranges::copy(side.second.ranks, std::back_inserter(is_right ? fault.victims : fault.ranks));
      said.push_back(name_of_a_call(*side.second.call) + " on " + name_ranks(side.second.ranks));
    }
    fault.summary = fmt::format(
        "The job is out of step: {} called another collective than the rest of communicator {:016x}.",
        name_ranks(fault.ranks), hash);
    fault.evidence = fmt::format("Its collective number {} is {}.", *number, join(said, ", but "));
    name_ranks(fault.victims);
    return fault;
  }

  std::uint64_t enqueued_by(std::size_t process, const Sequence& sequence) const {
    const auto found = job_.ranks[process].enqueued.find(sequence);
    return found == job_.ranks[process].enqueued.end() ? 0 : found->second;
  }

  /// Notes whether a member has failed to come to the call of that number.
  void look_for(std::size_t process, const Sequence& sequence, std::uint64_t number, Wait& wait) const {
    if (enqueued_by(process, sequence) <= number) return wait.never_called.push_back(process);
    // Only a rank whose previous call had a start would show this one's.
    const Calls& calls = calls_of(process, sequence);
    const Recording::Call* previous = call_in(calls, number - 1);
    const Recording::Call* call = call_in(calls, number);
    if (previous != nullptr && previous->timing.ready < Timing::kNever &&
        (call == nullptr || call->timing.first() == Timing::kNever))
      wait.never_began.push_back(process);
  }

  void add_the_wait_in_a_collective(std::uint64_t hash, const RecordedJob::Group& group) {
    const Recording::Call* oldest = nullptr;
    for (const auto& [place, member] : group.members) {
      const Recording::Call* head = head_of(member.process, {member.id});
      if (head != nullptr && (oldest == nullptr || head->number < oldest->number)) oldest = head;
    }
    if (oldest == nullptr) return;
    Wait wait{{hash, oldest->operation, oldest->number.value_or(0)}, oldest->size};
    wait.unrecorded = group.size - static_cast<int>(group.members.size());
    for (const auto& [place, member] : group.members) {
      const std::size_t absent = wait.never_called.size() + wait.never_began.size();
      look_for(member.process, {member.id}, wait.place.number, wait);
      if (absent == wait.never_called.size() + wait.never_began.size())
        wait.waiting.push_back(member.process);
    }
    const auto count_of = [&](const auto& member) {
      return enqueued_by(member.second.process, {member.second.id});
    };
    const std::uint64_t most = count_of(*std::ranges::max_element(group.members, {}, count_of));
    for (const auto& member : group.members) {
      if (count_of(member) < most && std::ranges::count(wait.never_began, member.second.process) > 0)
        wait.short_of_calls.push_back(member.second.process);
    }
    if (!wait.waiting.empty()) waits_.push_back(std::move(wait));
  }

  void add_the_waits_for_peers(std::uint64_t hash, const RecordedJob::Group& group) {
    for (const auto& [place, member] : group.members) {
      const RecordedRank& rank = job_.ranks[member.process];
      std::set<Sequence> seen;
      for (const Recording::Call& call : std::span(rank.last_calls).last(rank.pending)) {
        if (call.communicator != member.id || call.peer < 0 || !is_open(call) ||
            !seen.insert(Sequence::of(call)).second)
          continue;
        const bool sends = call.operation == Operation::send;
        if (sends && call.timing.ready == Timing::kNever) continue;
        Wait& wait = waits_.emplace_back(
            Wait{{hash, call.operation, call.number.value_or(0)}, call.size, {member.process}});
        const auto peer = group.members.find(call.peer);
        wait.unrecorded = peer == group.members.end() ? 1 : 0;
        if (wait.unrecorded == 0)
          look_for(peer->second.process,
                   {peer->second.id, sends ? Operation::receive : Operation::send, place}, wait.place.number,
                   wait);
      }
    }
  }

  /// The absent ranks that wait for nobody themselves. A call that was never made says more than one that
  /// never began, which may be queued behind another. Ranks that wait for each other are all named.
  std::set<std::size_t> causes() const {
    using Processes = std::set<std::size_t>;
    Processes never_called, short_of_calls, never_began, waiting_for_a_call, waiting;
    const auto add = [](Processes& to, const auto& more) { to.insert(more.begin(), more.end()); };
    const auto without = [](Processes all, const Processes& others) {
      std::erase_if(all, [&](std::size_t process) { return others.contains(process); });
      return all;
    };
    for (const Wait& wait : waits_) {
      add(never_called, wait.never_called);
      add(short_of_calls, wait.short_of_calls);
      add(never_began, wait.never_began);
      const bool lacks_a_call = !wait.never_called.empty() || wait.unrecorded > 0;
      if (lacks_a_call) add(waiting_for_a_call, wait.waiting);
      if (lacks_a_call || !wait.never_began.empty()) add(waiting, wait.waiting);
    }
    for (const Processes& found :
         {without(never_called, waiting), without(never_called, waiting_for_a_call)}) {
      if (!found.empty()) return found;
    }
    if (std::ranges::any_of(waits_, &Wait::unrecorded)) return {};
    for (const Processes& found : {never_called, short_of_calls, without(never_began, waiting)}) {
      if (!found.empty()) return found;
    }
    return never_began;
  }

  Fault blame(Seconds stalled_for) const {
    const std::set<std::size_t> absent = causes();
    const auto is_a_cause = [&](std::size_t process) { return absent.contains(process); };
    const Wait& wait = *std::ranges::max_element(waits_, {}, [&](const Wait& one) {
      return std::tuple(std::ranges::any_of(one.never_called, is_a_cause),
                        std::ranges::any_of(one.short_of_calls, is_a_cause),
                        std::ranges::any_of(one.never_began, is_a_cause), one.unrecorded > 0,
                        one.waiting.size());
    });
    Fault fault{.kind = Fault::Kind::stuck, .ranks = ranks_of(absent), .place = wait.place};
    std::vector<int> waiting = ranks_of(wait.waiting);
    const std::string where =
        fmt::format("{} number {} of communicator {:016x}", name_of(wait.place.operation), wait.place.number,
                    wait.place.communicator);
    fault.evidence = fmt::format("No operation has ended for {}. Waiting in this one, of {}: {}.",
                                 to_string(stalled_for), to_string(wait.size), name_ranks(waiting));
    if (!absent.empty()) {
      fault.summary =
          fmt::format("The job is stuck in {}, at which {} never arrived.", where, name_ranks(fault.ranks));
      fault.evidence += " " + state_of(*absent.begin(), wait);
    } else if (wait.unrecorded > 0) {
      fault.ranks = unrecorded_ranks();
      fault.summary = fmt::format("The job is stuck in {}, which has {} with no recording.", where,
                                  counted(wait.unrecorded, "rank"));
    } else {
      fault.ranks = waiting;
      fault.summary = fmt::format(
          "The job is stuck in {}, though all its ranks arrived. Look at the network, or for a GPU that has "
          "hung.",
          where);
    }
    for (const Wait& one : waits_) {
      for (const int rank : ranks_of(one.waiting)) {
        if (!std::ranges::binary_search(fault.ranks, rank)) fault.victims.push_back(rank);
      }
    }
    name_ranks(fault.victims);
    return fault;
  }

  std::string state_of(std::size_t process, const Wait& wait) const {
    const RecordedRank& rank = job_.ranks[process];
    const char* state = rank.stalled_for == Seconds{0}
                            ? "has recorded no wait, so it has ended, is frozen or is busy elsewhere"
                        : std::ranges::count(wait.short_of_calls, process) > 0
                            ? "has not begun it, and has called fewer collectives than the others"
                        : std::ranges::count(wait.never_began, process) > 0
                            ? "has enqueued it, but its GPU has not begun it"
                            : "is running, and has not called it";
    return fmt::format("Rank {}, on {}, {}.", rank.rank, printable(rank.host), state);
  }

  std::vector<int> unrecorded_ranks() const {
    std::vector<int> missing;
    int next = 0;
    for (const RecordedRank& rank : job_.ranks) {
      while (next < rank.rank) missing.push_back(next++);
      ++next;
    }
    int size = 0;
    for (const auto& [hash, group] : job_.groups) size = std::max(size, group.size);
    while (next < size) missing.push_back(next++);
    return missing;
  }

  const RecordedJob& job_;
  std::vector<std::map<Sequence, Calls>> sequences_;  // By process.
  std::vector<Wait> waits_;
};

}  // namespace

std::optional<Fault> find_a_hang(const RecordedJob& job) { return HangSearch(job).run(); }

}  // namespace echelon::sim
