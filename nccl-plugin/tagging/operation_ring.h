#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "nccl-plugin/tagging/progress.h"
#include "nccl-plugin/tagging/tag.h"

namespace echelon::plugin {

/// The tags of the latest operations. NCCL never says when an operation's last send is over, so
/// records are overwritten in turn and readers check the serial. One writer at a time; readers
/// on any thread, without a lock.
class OperationRing {
 public:
  static constexpr std::size_t kCapacity = 1 << 15;

  OperationRing();

  /// Returns the record's serial, which is never 0.
  std::uint64_t add(Tag tag);
  std::optional<Tag> find(std::uint64_t serial) const;
  /// Null if the record is gone, or the tag has none.
  Progress* progress_of(std::uint64_t serial);
  Progress* progress_of(const Tag& tag) {
    return tag.slot != Tag::kNoSlot ? &slots_[tag.slot].progress : nullptr;
  }

 private:
  using Words = std::array<std::uint64_t, sizeof(Tag) / sizeof(std::uint64_t)>;
  struct Slot {
    std::atomic<std::uint64_t> serial;
    std::array<std::atomic<std::uint64_t>, std::tuple_size_v<Words>> words;
    Progress progress;
  };

  std::vector<Slot> slots_{kCapacity};
  std::uint64_t last_serial_;
};

}  // namespace echelon::plugin
