#pragma once

#include <array>
#include <memory>
#include <span>

#include "nccl-plugin/attribution/tagger.h"
#include "nccl-plugin/connection/connection.h"
#include "scheduler/gate/gate.h"

namespace echelon::plugin {

/// An urgent receive's credits and acknowledgements leave through its NIC, behind whatever the other
/// communicators have posted. So it makes that NIC contested, as an urgent send does.
Tag note_receive(Tagger& tagger, Gate::Connection& at_gate, Wire& wire, void** steps);

/// Offers posted buffers to the sender and sees them filled. Nothing here waits for the gate.
class Receiver final : public ReceivingEnd, private ReceiveWire::Events {
 public:
  Receiver(std::unique_ptr<ReceiveWire> wire, Gate& gate, Tagger& tagger);

  /// Null while too many receives are open.
  Request* receive(std::span<const Buffer> buffers, void** steps) override;
  Request* flush(std::span<const Buffer> buffers) override;

 private:
  struct Slot : Request {
    bool open = false;
  };

  struct Receive : Slot {
    std::uint32_t awaited = 0;  // A bit for each buffer.
    std::array<std::span<std::byte>, kMostGroupedReceives> buffers;
  };

  void progress() override { wire_.poll(*this); }

  void release(Request& request) override { static_cast<Slot&>(request).open = false; }

  std::byte* destination(std::uint32_t slot, std::uint32_t index, std::uint32_t size) override;
  void on_message(std::uint32_t slot, std::uint32_t index, std::uint32_t size) override;
  void on_flushed() override;

  Receive* post(std::span<const Buffer> buffers, std::uint32_t iteration);

  ReceiveWire& wire_ = wire_as<ReceiveWire>();
  Gate::Connection at_gate_;
  Tagger& tagger_;
  std::array<Receive, kReceiveSlots> slots_;
  std::uint32_t next_slot_ = 0;
  std::array<Slot, kReceiveSlots> flushes_;
  std::uint32_t flushes_begun_ = 0;
  std::uint32_t flushes_done_ = 0;
  Credit credit_;  // The latest. Only its first targets are written each time.
};

}  // namespace echelon::plugin
