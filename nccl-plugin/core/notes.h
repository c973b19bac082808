#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>

namespace echelon::plugin {

/// Short messages between the two ends of a wire, which the Watchdog carries on the lifeline. They arrive in
/// order, whatever has become of the data's paths, and even if NCCL polls neither end. Thread-safe.
class Notes {
 public:
  using Note = std::array<std::byte, 28>;

  void send(const Note& note) { push(outgoing_, note); }
  std::optional<Note> receive() { return pop(incoming_); }

  /// For the Watchdog.
  std::optional<Note> take_outgoing() { return pop(outgoing_); }
  void deliver(const Note& note) { push(incoming_, note); }

 private:
  void push(std::deque<Note>& queue, const Note& note) {
    const std::lock_guard lock(mutex_);
    queue.push_back(note);
  }

  std::optional<Note> pop(std::deque<Note>& queue) {
    const std::lock_guard lock(mutex_);
    if (queue.empty()) return std::nullopt;
    const Note note = queue.front();
    queue.pop_front();
    return note;
  }

  std::mutex mutex_;
  std::deque<Note> outgoing_;
  std::deque<Note> incoming_;
};

}  // namespace echelon::plugin
