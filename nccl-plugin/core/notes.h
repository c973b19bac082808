#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <optional>

namespace echelon::plugin {

/// Short messages between the two ends of a wire, which the Watchdog carries on the lifeline. They arrive in
/// order, whatever has become of the data's paths, and even if NCCL polls neither end. Only the Watchdog's
/// thread uses them.
class Notes {
 public:
  using Note = std::array<std::byte, 28>;

  void send(const Note& note) { outgoing_.push_back(note); }
  std::optional<Note> receive() { return pop(incoming_); }

  /// For the Watchdog.
  std::optional<Note> take_outgoing() { return pop(outgoing_); }
  void deliver(const Note& note) { incoming_.push_back(note); }

 private:
  static std::optional<Note> pop(std::list<Note>& queue) {
    if (queue.empty()) return std::nullopt;
    const Note note = queue.front();
    queue.pop_front();
    return note;
  }

  std::list<Note> outgoing_;  // Lists, as most wires never have a note.
  std::list<Note> incoming_;
};

}  // namespace echelon::plugin
