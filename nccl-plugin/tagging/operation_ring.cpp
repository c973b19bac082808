#include "nccl-plugin/tagging/operation_ring.h"

#include <bit>
#include <random>

namespace echelon::plugin {

// Processes in different containers can share a pid. A random start keeps their serials apart.
OperationRing::OperationRing() : last_serial_(std::uint64_t{std::random_device()()} << 14) {}

std::uint64_t OperationRing::add(Tag tag) {
  tag.slot = ++last_serial_ % kCapacity;
  Slot& slot = slots_[tag.slot];
  const auto words = std::bit_cast<Words>(tag);
  slot.serial.store(0, std::memory_order_relaxed);
  slot.progress.reset();
  for (std::size_t i = 0; i < words.size(); ++i) slot.words[i].store(words[i], std::memory_order_release);
  slot.serial.store(last_serial_, std::memory_order_release);
  return last_serial_;
}

Progress* OperationRing::progress_of(std::uint64_t serial) {
  Slot& slot = slots_[serial % kCapacity];
  return serial != 0 && slot.serial.load(std::memory_order_acquire) == serial ? &slot.progress : nullptr;
}

std::optional<Tag> OperationRing::find(std::uint64_t serial) const {
  const Slot& slot = slots_[serial % kCapacity];
  if (serial == 0 || slot.serial.load(std::memory_order_acquire) != serial) return std::nullopt;
  Words words;
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = slot.words[i].load(std::memory_order_acquire);
  if (slot.serial.load(std::memory_order_relaxed) != serial) return std::nullopt;
  return std::bit_cast<Tag>(words);
}

}  // namespace echelon::plugin
