#include "nccl-plugin/tags/operation_ring.h"

#include <bit>
#include <random>

namespace echelon::plugin {

// Processes in different containers can share a pid. A random start keeps their serials apart.
OperationRing::OperationRing() : last_serial_(std::uint64_t{std::random_device()()} << 6) {}

std::uint64_t OperationRing::add(const Tag& tag) {
  Slot& slot = slots_[++last_serial_ % kCapacity];
  const auto words = std::bit_cast<std::array<std::uint64_t, kWords>>(tag);
  slot.serial.store(0, std::memory_order_relaxed);
  slot.progress.reset();
  for (std::size_t i = 0; i < kWords; ++i) slot.words[i].store(words[i], std::memory_order_release);
  slot.serial.store(last_serial_, std::memory_order_release);
  return last_serial_;
}

}  // namespace echelon::plugin
