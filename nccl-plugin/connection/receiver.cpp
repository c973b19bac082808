#include "nccl-plugin/connection/receiver.h"

#include <algorithm>

namespace echelon::plugin {

Tag note_receive(Tagger& tagger, Gate::Connection& at_gate, Wire& wire, void** steps) {
  const Tag tag = tagger.find_receive(steps != nullptr ? steps[0] : nullptr).tag;
  if (!tag.attributed()) return tag;
  at_gate.introduce(tag.communicator, tag.priority());
  wire.latest_operation.set(tag);
  return tag;
}

Receiver::Receiver(std::unique_ptr<ReceiveWire> wire, Gate& gate, Tagger& tagger)
    : ReceivingEnd(std::move(wire)), at_gate_(gate), tagger_(tagger) {}

Request* Receiver::receive(std::span<const Buffer> buffers, void** steps) {
  const Tag tag = note_receive(tagger_, at_gate_, wire_, steps);
  Receive* posted = nullptr;
  attempt([&] { posted = post(buffers, tag.iteration); });
  throw_if_failed();
  return posted;
}

Receiver::Receive* Receiver::post(std::span<const Buffer> buffers, std::uint32_t iteration) {
  Receive& receive = slots_[next_slot_];
  if (receive.open || !wire_.has_room()) {
    progress();
    return nullptr;
  }
  credit_.slot = next_slot_;
  credit_.count = buffers.size();
  receive.owner = this;
  receive.count = static_cast<int>(credit_.count);
  receive.done = false;
  receive.open = true;
  receive.awaited = (1U << credit_.count) - 1;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    const auto size = static_cast<std::uint32_t>(std::min(buffer.size, kLargestMessage));
    receive.buffers[i] = {buffer.data, size};
    credit_.targets[i] = {reinterpret_cast<std::uintptr_t>(buffer.data), size, buffer.tag,
                          (i == 0 ? iteration : 0) << Votes::kBits | tagger_.votes().word(),
                          buffer.memory != nullptr ? buffer.memory->remote_keys : Keys{}};
  }
  next_slot_ = (next_slot_ + 1) % kReceiveSlots;
  wire_.offer(credit_);
  return &receive;
}

Request* Receiver::flush(std::span<const Buffer> buffers) {
  // Reading any of the GPU's memory drives home all earlier writes to it.
  const auto last = std::find_if(buffers.rbegin(), buffers.rend(), [](const Buffer& buffer) {
    return buffer.size > 0 && buffer.memory != nullptr && buffer.memory->is_on_a_gpu;
  });
  if (last == buffers.rend()) return nullptr;
  Slot* begun = nullptr;
  attempt([&] {
    Slot& slot = flushes_[flushes_begun_ % kReceiveSlots];
    if (slot.open) throw Failure(abi::Result::invalid_usage, "a connection has more than 64 open flushes");
    if (!wire_.flush(*last)) return;
    ++flushes_begun_;
    begun = &(slot = {{.owner = this}, true});
  });
  throw_if_failed();
  return begun;
}

void Receiver::on_flushed() { flushes_[flushes_done_++ % kReceiveSlots].done = true; }

std::byte* Receiver::destination(std::uint32_t slot, std::uint32_t index, std::uint32_t size) {
  if (slot >= kReceiveSlots || index >= kMostGroupedReceives || (slots_[slot].awaited >> index & 1) == 0)
    throw protocol_violation(wire_.peer(), "a message that fits no posted receive");
  if (const std::size_t room = slots_[slot].buffers[index].size(); size > room)
    throw oversized_send(size, room, "from peer " + wire_.peer());
  return slots_[slot].buffers[index].data();
}

void Receiver::on_message(std::uint32_t slot, std::uint32_t index, std::uint32_t size) {
  destination(slot, index, size);
  Receive& receive = slots_[slot];
  receive.sizes[index] = static_cast<int>(size);
  receive.awaited &= ~(1U << index);
  receive.done = receive.awaited == 0;
}

}  // namespace echelon::plugin
