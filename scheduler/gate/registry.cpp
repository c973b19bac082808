#include "scheduler/gate/registry.h"

#include <algorithm>

namespace echelon {

WaitingQueue& Registry::introduce(CommunicatorId communicator, Priority priority, bool by_a_new_connection) {
  const std::lock_guard lock(mutex_);
  Member& member = members_[communicator];
  if (member.connections == 0) {
    member.most_urgent = member.least_urgent = priority.deadline;
    // When claims run out they are shared, and the latest to wait stands for both.
    member.claim =
        (used_claims_ != UINT64_MAX ? std::countr_one(used_claims_) : communicator) % GateTable::kClaims;
    member.queue.claim = &table_.processes.at(slot_).claims.at(member.claim);
    member.queue.poll_interval.set(next_poll_interval(0, 0));
  }
  member.connections += by_a_new_connection ? 1 : 0;
  member.most_urgent = std::min(member.most_urgent, priority.deadline);
  member.least_urgent = std::max(member.least_urgent, priority.deadline);
  member.levels |= 1U << priority.level;
  publish();
  return member.queue;
}

void Registry::leave(CommunicatorId communicator) {
  const std::lock_guard lock(mutex_);
  if (--members_.at(communicator).connections > 0) return;
  members_.erase(communicator);
  publish();
}

void Registry::publish() {
  std::int64_t most_urgent = INT64_MAX;
  std::int64_t least_urgent = INT64_MIN;
  std::uint32_t levels = 0;
  used_claims_ = 0;
  for (const auto& [id, member] : members_) {
    most_urgent = std::min(most_urgent, member.most_urgent.value);
    least_urgent = std::max(least_urgent, member.least_urgent.value);
    levels |= member.levels;
    used_claims_ |= std::uint64_t{1} << member.claim;
  }
  GateTable::Process& process = table_.processes.at(slot_);
  process.most_urgent.set(most_urgent);
  process.least_urgent.set(least_urgent);
  process.levels.set(levels);
  process.used_claims.set(used_claims_);
  process.communicators.set(members_.size());
  table_.present->fetch_or(1U << slot_);
  table_.changes->fetch_add(1, std::memory_order_release);
}

std::uint64_t Registry::reckon() {
  const std::uint64_t changes = table_.changes->load(std::memory_order_acquire);
  std::uint64_t communicators = 0;
  std::uint32_t levels = 0;
  std::int64_t most_urgent = INT64_MAX;
  std::int64_t least_urgent = INT64_MIN;
  bool is_shared = false;
  table_.for_each_process([&](const GateTable::Process& process) {
    if (*process.communicators == 0) return;
    communicators += *process.communicators;
    levels |= *process.levels;
    most_urgent = std::min(most_urgent, *process.most_urgent);
    least_urgent = std::max(least_urgent, *process.least_urgent);
    is_shared = is_shared || &process != &table_.processes[slot_];
  });
  const bool differ = most_urgent != least_urgent || (is_shared && !std::has_single_bit(levels));
  const std::uint64_t verdict = changes << 32 | (communicators > 1 && differ ? 1 : 0);
  verdict_.set(verdict);
  return verdict;
}

}  // namespace echelon
