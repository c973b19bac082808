#pragma once

#include <deque>
#include <functional>

#include "nccl-plugin/socket/socket.h"
#include "nccl-plugin/transport/tcp/frames.h"

namespace echelon::plugin {

/// Finds a stream a new socket, by calling the receiver until a call gets through. Each has a new source
/// port, and so perhaps another path.
class Redial {
 public:
  /// Makes a socket that is connecting. May throw.
  using Dial = std::function<Socket()>;

  enum class Purpose : std::uint8_t {
    connect,    ///< The stream has had no socket, and must have one.
    fail_over,  ///< Its path has gone silent.
    spread,     ///< It is a further path, which the receiver may refuse.
    rehash      ///< Its socket works, and has delivered everything.
  };

  /// The socket, once it has carried the greeting, and for a further path the answer.
  std::optional<Socket> advance(const Dial& dial, Resumption greeting, Purpose purpose, Nanoseconds now);
  void cancel();

 private:
  struct Call {
    Socket socket;
    bool has_greeted = false;
  };

  std::deque<Call> calls_;
  Nanoseconds next_round_{0};
  int rounds_ = 0;
  std::uint32_t generation_ = 0;
};

/// Tells when the path of a socket has gone silent. A peer that is only stopped or slow is not that, as its
/// kernel still answers.
class SilenceWatch {
 public:
  /// `acknowledged` counts bytes, and `is_waiting` says that more were written.
  bool is_silent(const Socket& socket, std::uint64_t acknowledged, bool is_waiting, Nanoseconds now);
  /// Keeps a socket that was replaced until the new one works, as the receiver would take its end for the
  /// sender's. A crowded path can seem silent too, so a failure is reported only if it stays so.
  void keep(Socket former, Nanoseconds now);

 private:
  struct Former {
    Socket socket;
    Nanoseconds left_at;
    std::uint64_t unacknowledged;
  };

  std::uint64_t acknowledged_ = 0;
  std::optional<Nanoseconds> since_;
  std::deque<Former> former_;
  bool has_moved_on_ = true;
};

}  // namespace echelon::plugin
