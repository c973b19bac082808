#pragma once

// The two ends of a connection over a MessageWire.

#include <deque>
#include <vector>

#include "nccl-plugin/connection/connection.h"
#include "nccl-plugin/connection/send_accounting.h"

namespace echelon::plugin {

/// Keeps the wire's requests behind ours.
template <typename End>
class Relay : public End {
 protected:
  struct Relayed : Request {
    void* inner = nullptr;  // Null once it is done.
    Gate::Grant grant;
    std::size_t bytes = 0;
    int receive_tag = 0;
  };

  explicit Relay(std::unique_ptr<MessageWire> wire) : End(std::move(wire)) {}

  Relayed* wrap(void* inner, std::size_t count) {
    if (inner == nullptr) return nullptr;
    if (free_.empty()) free_.push_back(&requests_.emplace_back());
    Relayed* request = free_.back();
    free_.pop_back();
    *request = {{.owner = this, .count = static_cast<int>(count)}, inner};
    return request;
  }

  void progress() override {
    for (Relayed& request : requests_) advance(request);
  }

  void advance(Request& request) override {
    auto& relayed = static_cast<Relayed&>(request);
    if (relayed.inner == nullptr || !wire_.test(relayed.inner, relayed.sizes.data())) return;
    relayed.inner = nullptr;
    relayed.done = true;
    on_done(relayed);
  }

  virtual void on_done(const Relayed& /*request*/) {}

  MessageWire& wire_ = this->template wire_as<MessageWire>();
  std::deque<Relayed> requests_;  // Grows to the most that were ever open; addresses are stable.

 private:
  void release(Request& request) override { free_.push_back(static_cast<Relayed*>(&request)); }

  std::vector<Relayed*> free_;
};

/// Holds a send at the gate by declining it. It cannot cut messages, and learns only by trying whether a
/// receive is posted.
class RelaySender final : public Relay<SendingEnd> {
 public:
  RelaySender(std::unique_ptr<MessageWire> wire, Gate& gate, Tagger& tagger, const Settings& settings);

  Request* send(const Buffer& buffer, void* step) override;

 private:
  Relayed* pass_on(const Buffer& buffer, void* step);
  bool may_complete_a_group(const Buffer& buffer) const;
  void on_done(const Relayed& request) override;
  void on_failure() override { at_gate_.abandon(); }

  Gate::Connection at_gate_;
  SendAccounting accounting_;
  const Nanoseconds doubt_;
  Nanoseconds doubted_until_{0};
  bool is_held_ = false;
};

class RelayReceiver final : public Relay<ReceivingEnd> {
 public:
  RelayReceiver(std::unique_ptr<MessageWire> wire, Gate& gate, Tagger& tagger)
      : Relay(std::move(wire)), at_gate_(gate), tagger_(tagger) {}

  Request* receive(std::span<const Buffer> buffers, void** steps) override;
  Request* flush(std::span<const Buffer> buffers) override;

 private:
  Gate::Connection at_gate_;
  Tagger& tagger_;
};

}  // namespace echelon::plugin
