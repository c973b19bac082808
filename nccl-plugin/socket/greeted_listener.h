#pragma once

#include <unistd.h>

#include <deque>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/socket/socket.h"

namespace echelon::plugin {

/// A secret that callers must show.
inline void draw_token(std::span<std::uint8_t> token) {
  if (getentropy(token.data(), token.size()) != 0) throw system_failure("draw a random token");
}

/// Accepts calls, and reads the record that each must begin with. Callers that stay silent hold up nobody,
/// and those that hang up first are forgotten.
template <typename Greeting>
class GreetedListener {
 public:
  struct Call {
    Socket socket;
    Greeting greeting{};
    std::size_t read = 0;
  };

  explicit GreetedListener(const Address& address) : socket_(Socket::listen(address)) {}

  std::uint16_t port() const { return socket_.local_address().port(); }

  /// Passes on each call whose greeting has become whole. True if more calls may be waiting.
  template <typename Take>
  bool poll(Take take) {
    constexpr std::size_t kMostUnheard = 256;
    for (auto call = unheard_.begin(); call != unheard_.end();)
      call = hear(*call, take) ? unheard_.erase(call) : call + 1;
    for (std::size_t count = 0; count < kMostUnheard; ++count) {
      std::optional<Socket> socket = socket_.accept();
      if (!socket) return false;
      Call call{std::move(*socket)};
      if (hear(call, take)) continue;
      if (unheard_.size() == kMostUnheard) unheard_.pop_front();
      unheard_.push_back(std::move(call));
    }
    return true;
  }

 private:
  /// True when the call needs no more attention.
  template <typename Take>
  static bool hear(Call& call, Take& take) {
    try {
      if (!call.socket.read_rest(bytes_of(call.greeting), call.read)) return false;
    } catch (const Failure&) {
      return true;
    }
    take(call);
    return true;
  }

  const Socket socket_;
  std::deque<Call> unheard_;
};

}  // namespace echelon::plugin
