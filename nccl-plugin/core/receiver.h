#pragma once

#include <array>
#include <memory>
#include <span>

#include "nccl-plugin/core/connection.h"
#include "nccl-plugin/tagging/tagger.h"
#include "scheduler/gate/gate.h"

namespace echelon::plugin {

/// Offers posted buffers to the sender and sees them filled. Nothing here waits for the gate.
class Receiver final : public Connection, private ReceiveWire::Events {
 public:
  Receiver(std::unique_ptr<ReceiveWire> wire, Gate& gate, Tagger& tagger);

  /// Null while too many receives are open.
  Request* receive(std::span<const Buffer> buffers, void* step);

 private:
  struct Receive : Request {
    bool open = false;
    std::uint32_t awaited = 0;  // A bit for each buffer.
    std::array<std::span<std::byte>, kMostGroupedReceives> buffers;
  };

  Wire& wire() override { return *wire_; }
  void progress() override { wire_->poll(*this); }
  bool may_report() const override { return wire_->settled(); }
  void release(Request& request) override { static_cast<Receive&>(request).open = false; }
  std::byte* destination(std::uint32_t slot, std::uint32_t index, std::uint32_t size) override;
  void on_message(std::uint32_t slot, std::uint32_t index, std::uint32_t size) override;

  Receive* post(std::span<const Buffer> buffers, std::uint32_t lap);

  std::unique_ptr<ReceiveWire> wire_;
  Gate::Connection at_gate_;
  Tagger& tagger_;
  std::array<Receive, kReceiveSlots> slots_;
  std::uint32_t next_slot_ = 0;
};

}  // namespace echelon::plugin
