#include "scheduler/gate/roster.h"

#include <algorithm>

namespace echelon {

Roster::Member& Roster::introduce(CommunicatorId communicator, Precedence precedence,
                                  bool by_a_new_connection) {
  const std::lock_guard lock(mutex_);
  Member& member = members_[communicator];
  if (member.connections == 0) member.most_urgent = member.least_urgent = precedence.urgency;
  member.connections += by_a_new_connection ? 1 : 0;
  member.most_urgent = std::min(member.most_urgent, precedence.urgency);
  member.least_urgent = std::max(member.least_urgent, precedence.urgency);
  member.levels |= 1U << precedence.level;
  publish();
  return member;
}

void Roster::leave(CommunicatorId communicator) {
  const std::lock_guard lock(mutex_);
  if (--members_.at(communicator).connections > 0) return;
  members_.erase(communicator);
  publish();
}

void Roster::publish() {
  std::int64_t most_urgent = INT64_MAX;
  std::int64_t least_urgent = INT64_MIN;
  std::uint32_t levels = 0;
  for (const auto& [id, member] : members_) {
    most_urgent = std::min(most_urgent, member.most_urgent.value);
    least_urgent = std::max(least_urgent, member.least_urgent.value);
    levels |= member.levels;
  }
  Board::Part& part = board_.parts.at(part_);
  part.most_urgent.set(most_urgent);
  part.least_urgent.set(least_urgent);
  part.levels.set(levels);
  part.communicators.set(members_.size());
  board_.present->fetch_or(1U << part_);
  board_.changes->fetch_add(1, std::memory_order_release);
}

std::uint64_t Roster::reckon() {
  const std::uint64_t changes = board_.changes->load(std::memory_order_acquire);
  std::uint64_t communicators = 0;
  std::uint32_t levels = 0;
  std::int64_t most_urgent = INT64_MAX;
  std::int64_t least_urgent = INT64_MIN;
  bool is_shared = false;
  board_.for_each_part([&](const Board::Part& part) {
    if (*part.communicators == 0) return;
    communicators += *part.communicators;
    levels |= *part.levels;
    most_urgent = std::min(most_urgent, *part.most_urgent);
    least_urgent = std::max(least_urgent, *part.least_urgent);
    is_shared = is_shared || &part != &board_.parts[part_];
  });
  const bool differ = most_urgent != least_urgent || (is_shared && !std::has_single_bit(levels));
  const std::uint64_t verdict =
      changes << 32 | (communicators > 1 && differ ? kContested : 0) | (is_shared ? kShared : 0);
  verdict_.set(verdict);
  return verdict;
}

}  // namespace echelon
