#pragma once

#include <map>
#include <mutex>

#include "scheduler/gate/waiting_queue.h"
#include "scheduler/operation/priority.h"

namespace echelon {

/// The communicators that use a NIC, and whether any of them may need to overtake another. Thread-safe;
/// only changes take a lock.
class Registry {
 public:
  Registry(GateTable& table, std::size_t slot) : table_(table), slot_(slot) {}

  /// The queue stays until every connection that was new to it has left.
  WaitingQueue& introduce(CommunicatorId communicator, Priority priority, bool by_a_new_connection);
  void leave(CommunicatorId communicator);

  bool contested() {
    const std::uint64_t known = *verdict_;
    return ((known >> 32 == *table_.changes ? known : reckon()) & 1) != 0;
  }

 private:
  struct Member {
    WaitingQueue queue;
    std::size_t claim = 0;
    std::size_t connections = 0;
    Deadline most_urgent;
    Deadline least_urgent;
    std::uint32_t levels = 0;
  };

  std::uint64_t reckon();
  void publish();

  GateTable& table_;
  std::size_t slot_;
  std::mutex mutex_;
  std::map<CommunicatorId, Member> members_;
  std::uint64_t used_claims_ = 0;
  Relaxed<std::uint64_t> verdict_;  // A bit, below the count of changes that it is for.
};

}  // namespace echelon
