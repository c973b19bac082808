#pragma once

#include <array>
#include <atomic>
#include <cstring>

#include "nccl-plugin/host/public_memory.h"
#include "nccl-plugin/tags/progress.h"
#include "nccl-plugin/tags/tag.h"

namespace echelon::plugin {

/// The tags of a process's latest operations. NCCL never says when an operation's last send is over, so
/// records are overwritten in turn and readers check the serial. One writer at a time; readers on any
/// thread, without a lock, and under PXN in other processes. So what is read may be anything.
class OperationRing {
 public:
  static constexpr std::size_t kCapacity = 1 << 17;

  OperationRing();

  PublicMemory& memory() { return memory_; }

  /// Returns the record's serial, which is never 0.
  std::uint64_t add(const Tag& tag);
  /// False, with `tag` spoiled, if the record is gone.
  bool find(std::uint64_t serial, Tag& tag) const {
    const Slot& slot = slots_[serial % kCapacity];
    if (serial == 0 || slot.serial.load(std::memory_order_acquire) != serial) return false;
    for (std::size_t i = 0; i < kWords; ++i) {
      const std::uint64_t word = slot.words[i].load(std::memory_order_acquire);
      std::memcpy(reinterpret_cast<std::byte*>(&tag) + i * sizeof word, &word, sizeof word);
    }
    return slot.serial.load(std::memory_order_relaxed) == serial;
  }
  /// Null if the record is gone.
  Progress* progress_of(std::uint64_t serial) const {
    Slot& slot = slots_[serial % kCapacity];
    return serial != 0 && slot.serial.load(std::memory_order_acquire) == serial ? &slot.progress : nullptr;
  }

 private:
  static constexpr std::size_t kWords = sizeof(Tag) / sizeof(std::uint64_t);

  struct Slot {
    std::atomic<std::uint64_t> serial;
    std::array<std::atomic<std::uint64_t>, kWords> words;
    Progress progress;
  };

  PublicMemory memory_{"echelon-operations-3", kCapacity * sizeof(Slot)};
  Slot* slots_ = static_cast<Slot*>(memory_.data());
  std::uint64_t last_serial_;
};

}  // namespace echelon::plugin
