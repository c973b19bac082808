#pragma once

#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "nccl-plugin/abi/profiler.h"
#include "nccl-plugin/tags/tag.h"

namespace echelon::plugin {

/// A user's own profiler plugin. NCCL has one slot, so ours holds it and passes the events on. NCCL also
/// keeps one handle for an event, so it gets a number that stands for ours and theirs. Thread-safe, with no
/// lock.
class ChainedProfiler {
 public:
  struct Handles {
    void* ours = nullptr;
    void* theirs = nullptr;
  };

  /// Looks where NCCL would for that name, or for its default if it is empty. Null if there is none to use.
  static const ChainedProfiler* load(const std::string& name);
  static ChainedProfiler* loaded() { return loaded_; }

  const std::string& file() const { return file_; }
  /// Null if it lacks that version.
  const void* table(int version) const { return tables_.at(version - 1); }
  /// Its context for one of our communicators. It is empty if it did not start.
  std::atomic<void*>& context(CommunicatorId communicator) {
    return contexts_[communicator % contexts_.size()];
  }
  /// Where it says which events it wants, at the start and whenever it likes.
  int* wanted() { return &wanted_; }
  /// With their ancestors, as NCCL would report them.
  int events_to_pass_on();

  /// Operations and their groups are still named as parents after they stop, so each kind has its own slots.
  enum class Kind { brief, lasting, operation };
  void* join(Handles handles, Kind kind);
  Handles split(void* joined, bool is_foreign = false) const;
  void release(void* joined);

 private:
  static constexpr std::size_t kKinds = 3;
  static constexpr std::size_t kSlotsOfAKind = 1 << 17;

  struct Slot {
    std::atomic<std::uint64_t> serial;
    std::atomic<void*> ours;
    std::atomic<void*> theirs;
    std::atomic<bool> is_open;
  };

  static inline std::atomic<ChainedProfiler*> loaded_{nullptr};

  std::string file_;
  std::array<const void*, abi::kNewestProfilerVersion> tables_{};
  std::vector<std::atomic<void*>> contexts_{std::size_t{1} << 16};
  int wanted_ = 0;
  std::vector<Slot> slots_{kKinds * kSlotsOfAKind};
  std::array<std::atomic<std::uint64_t>, 2> joined_{};
};

}  // namespace echelon::plugin
