#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "scheduler/gate/admission.h"
#include "scheduler/gate/link_rate.h"
#include "scheduler/gate/registry.h"

namespace echelon {

/// One process's share in deciding whose chunk a NIC takes next. It gathers what the rule in admission.h
/// needs from a GateTable, and writes the outcome back.
///
/// Callers ask only for bytes that are ready and whose receive is posted, so a held send waits for nothing
/// but time. Each connection decides for itself, so no thread waits for another, and two that decide at once
/// may both take an opening. Reads no clock.
class Gate {
 public:
  struct Demand {
    CommunicatorId communicator = 0;
    Priority priority;
    std::uint64_t ready_bytes = 0;    ///< All that the connection could post now.
    std::uint64_t message_bytes = 0;  ///< What is left of its first message; above zero.
    bool is_indivisible = false;

    /// For each queued message. Nothing overtakes within a connection, so its head is as urgent as any.
    void add(std::uint64_t bytes, const Priority& own) {
      ready_bytes += bytes;
      priority.level = std::min(priority.level, own.level);
      if (own.scope == priority.scope) priority.deadline = std::min(priority.deadline, own.deadline);
    }
  };

  struct Grant {
    Nanoseconds time{0};
    std::uint32_t bytes = 0;

    explicit operator bool() const { return bytes > 0; }
    /// Those that one poll finds done are acknowledged as one.
    void merge(const Grant& other) { *this = {std::max(time, other.time), bytes + other.bytes}; }
  };

  class Connection;

  /// For a process that shares the NIC with no other. `nominal` is as for LinkRate.
  Gate(const GateConfig& config, std::optional<BitRate> nominal);
  /// No other process may have that slot.
  Gate(const GateConfig& config, std::optional<BitRate> nominal, GateTable& table, std::size_t slot);

  /// Whether one known communicator may need to overtake another. If not, sends need not ask.
  bool contested() { return registry_.contested(); }

 private:
  const GateConfig config_;
  std::unique_ptr<GateTable> own_table_;
  GateTable& table_;
  GateTable::Process& process_;
  Registry registry_;
  LinkRate rate_;
};

/// Used by one thread at a time. Once its communicators are known, no call allocates.
class Gate::Connection {
 public:
  explicit Connection(Gate& gate) : gate_(gate) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Notes that a communicator sends or receives through the connection.
  void introduce(CommunicatorId communicator, Priority priority);

  /// The communicator must have been introduced. A caller that is granted nothing asks again.
  Grant request(const Demand& demand, Nanoseconds now);
  /// The connection stops asking, for now.
  void withdraw() {
    if (waiting_in_ != nullptr) leave_the_queue();
  }

  /// Reading the clock is much of a chunk's cost, and one that is alone on its NIC says nothing of the rate.
  bool needs_the_time(const Grant& grant) const {
    return *gate_.process_.in_flight != grant.bytes || waiting_in_ != nullptr ||
           beyond(*gate_.table_.claimed_until, grant.time.count()) > 0;
  }
  void acknowledge(const Grant& grant, Nanoseconds now);
  void acknowledge(const Grant& grant);
  bool has_bytes_in_flight() const { return in_flight_ > 0; }
  /// For a grant that could not be used.
  void give_back(const Grant& grant);
  /// Gives back all that it was granted, and learns nothing from it.
  void abandon();

 private:
  struct Carried {
    CommunicatorId communicator;
    WaitingQueue* queue;
    std::optional<Deadline> only_deadline;
    std::uint32_t levels;
  };

  Carried* find(CommunicatorId communicator);
  NicLoad load_at(std::uint64_t now, const WaitingQueue& queue) const;
  double claimed_ahead(Priority own, std::uint64_t now, NicLoad& load) const;
  Grant take_turns(const Demand& demand, WaitingQueue& queue, Nanoseconds time);
  bool is_starved(const Demand& demand, std::uint64_t bytes, double rate, Nanoseconds now);
  Grant grant(std::uint64_t bytes, const NicLoad& load, double window, Nanoseconds now);
  void join_the_queue(WaitingQueue& queue, Nanoseconds now);
  void publish_claim(Priority priority, std::uint64_t ready, std::uint64_t now);
  void leave_the_queue();
  void settle(std::uint64_t bytes);

  Gate& gate_;
  std::vector<Carried> carried_;
  std::uint64_t in_flight_ = 0;
  RoundTrip round_trip_;
  double usual_wait_ = 0;  // The longest that the gate's own queue and a late poll explain.
  double last_delivered_ = LinkRate::kUnknown;

  WaitingQueue* waiting_in_ = nullptr;
  WaitingQueue::Waiter waiter_;
  Nanoseconds waiting_since_{0};
  bool was_refused_ = false;
};

}  // namespace echelon
