#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <optional>

namespace echelon::plugin {

/// Short messages between the two ends of a wire, which the Watchdog carries on the control socket. They
/// arrive in order, whatever has become of the data's paths, and even if NCCL polls neither end. Only the
/// Watchdog's thread uses them.
class ControlMessages {
 public:
  using Message = std::array<std::byte, 28>;

  void send(const Message& message) { outgoing_.push_back(message); }
  std::optional<Message> receive() { return pop(incoming_); }

  /// For the Watchdog.
  std::optional<Message> take_outgoing() { return pop(outgoing_); }
  void deliver(const Message& message) { incoming_.push_back(message); }

 private:
  static std::optional<Message> pop(std::list<Message>& queue) {
    if (queue.empty()) return std::nullopt;
    const Message message = queue.front();
    queue.pop_front();
    return message;
  }

  std::list<Message> outgoing_;  // Lists, as most wires never have a message.
  std::list<Message> incoming_;
};

}  // namespace echelon::plugin
