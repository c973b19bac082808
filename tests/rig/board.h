#pragma once

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <new>
#include <span>

namespace echelon::rig {

/// Zeroed memory that stays shared with the processes forked afterwards. It lasts until exit.
template <typename T>
std::span<T> shared_array(std::size_t count) {
  void* memory =
      mmap(nullptr, count * sizeof(T) + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<T*>(memory), count};
}

/// A count that processes can sleep on. std::atomic's own wait works only within a process.
class Counter {
 public:
  std::uint32_t value() const { return value_; }

  void raise() {
    ++value_;
    syscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }

  void await(std::uint32_t target) const {
    for (std::uint32_t seen = value_; seen < target; seen = value_) {
      syscall(SYS_futex, &value_, FUTEX_WAIT, seen, nullptr, nullptr, 0);
    }
  }

 private:
  std::atomic<std::uint32_t> value_;
};

}  // namespace echelon::rig
