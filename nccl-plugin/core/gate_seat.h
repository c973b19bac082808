#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "nccl-plugin/base/clock.h"
#include "nccl-plugin/tagging/tag.h"
#include "scheduler/gate/gate.h"

namespace echelon::plugin {

/// One NIC's gate, shared by all of the process's proxy threads.
struct SharedGate {
  explicit SharedGate(const GateConfig& config) : gate(config) {}

  std::mutex mutex;
  Gate gate;
  std::atomic<bool> contested{false};  ///< Mirrors the gate, so that an uncontested send takes no lock.
};

/// A connection's place at its NIC's gate. Used by one thread at a time.
class GateSeat {
 public:
  explicit GateSeat(SharedGate& shared) : shared_(shared) {
    const std::lock_guard lock(shared_.mutex);
    connection_ = shared_.gate.open();
  }
  GateSeat(const GateSeat&) = delete;
  GateSeat& operator=(const GateSeat&) = delete;
  ~GateSeat() {
    const std::lock_guard lock(shared_.mutex);
    shared_.gate.close(connection_);
    shared_.contested = shared_.gate.contested();
  }

  bool contested() const { return shared_.contested.load(std::memory_order_relaxed); }

  void introduce(const Tag& tag) {
    const std::pair latest{tag.communicator, tag.urgency};
    // A learned order gives every operation a new urgency, and none of them can make a gate more contested.
    if (introduced_ == latest || (introduced_ && introduced_->first == tag.communicator && contested()))
      return;
    const std::lock_guard lock(shared_.mutex);
    shared_.gate.introduce(connection_, tag.communicator, tag.urgency);
    shared_.contested = shared_.gate.contested();
    introduced_ = latest;
  }

  std::optional<Gate::Grant> request(const Gate::Demand& demand, Nanoseconds time) {
    const std::lock_guard lock(shared_.mutex);
    asked_ = true;
    return shared_.gate.request(connection_, demand, time);
  }

  void acknowledge(const Gate::Grant& grant) {
    const std::lock_guard lock(shared_.mutex);
    shared_.gate.acknowledge(connection_, grant, now());
  }

  void abandon(const Gate::Grant& grant) {
    const std::lock_guard lock(shared_.mutex);
    shared_.gate.abandon(connection_, grant);
  }

  void withdraw() {
    if (!std::exchange(asked_, false)) return;
    const std::lock_guard lock(shared_.mutex);
    shared_.gate.withdraw(connection_);
  }

 private:
  SharedGate& shared_;
  Gate::Connection connection_;
  std::optional<std::pair<CommunicatorId, Urgency>> introduced_;
  bool asked_ = false;
};

}  // namespace echelon::plugin
