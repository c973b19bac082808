#include "nccl-plugin/core/receiver.h"

#include <algorithm>

namespace echelon::plugin {

Receiver::Receiver(std::unique_ptr<ReceiveWire> wire, Gate& gate, Tagger& tagger)
    : wire_(std::move(wire)), at_gate_(gate), tagger_(tagger) {}

Request* Receiver::receive(std::span<const Buffer> buffers, void* step) {
  // An urgent receive's credits and acknowledgements leave through this NIC, behind whatever the
  // other communicators have posted. So it makes the NIC contested, as an urgent send does.
  const Tag tag = tagger_.find_receive(step).tag;
  if (tag.attributed()) at_gate_.introduce(tag.communicator, tag.precedence());
  Receive* posted = nullptr;
  attempt([&] { posted = post(buffers, tag.lap); });
  throw_if_failed();
  return posted;
}

Receiver::Receive* Receiver::post(std::span<const Buffer> buffers, std::uint32_t lap) {
  Receive& receive = slots_[next_slot_];
  if (receive.open || !wire_->has_room()) {
    progress();
    return nullptr;
  }
  Credit credit{next_slot_, static_cast<std::uint32_t>(buffers.size())};
  receive = {{.owner = this, .count = static_cast<int>(credit.count)}, true, (1U << credit.count) - 1};
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    const auto size = static_cast<std::uint32_t>(std::min(buffer.size, kLargestMessage));
    receive.buffers[i] = {buffer.data, size};
    credit.targets[i] = {reinterpret_cast<std::uintptr_t>(buffer.data),
                         buffer.memory != nullptr ? buffer.memory->remote_key : 0, size, buffer.tag,
                         (i == 0 ? lap : 0) << Ballot::kBits | tagger_.ballot().word()};
  }
  next_slot_ = (next_slot_ + 1) % kReceiveSlots;
  wire_->offer(credit);
  return &receive;
}

std::byte* Receiver::destination(std::uint32_t slot, std::uint32_t index, std::uint32_t size) {
  if (slot >= kReceiveSlots || index >= kMostGroupedReceives || (slots_[slot].awaited >> index & 1) == 0 ||
      size > slots_[slot].buffers[index].size()) {
    throw protocol_violation(wire_->peer(), "a message that fits no posted receive");
  }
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
