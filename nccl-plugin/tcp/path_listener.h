#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "nccl-plugin/socket/socket.h"
#include "nccl-plugin/tcp/frames.h"

namespace echelon::plugin {

/// Takes senders' further calls, for all of a process's connections on one interface. It has no thread: the
/// kernel keeps a call and its bytes until a receiving end is next polled. Thread-safe.
class PathListener {
 public:
  struct Call {
    Socket socket;
    Resumption greeting{};
    std::size_t read = 0;
  };

  explicit PathListener(const Address& address) : socket_(Socket::listen(address)) {}

  std::uint16_t port() const { return socket_.local_address().port(); }
  Token enrol();
  void withdraw(const Token& token);
  /// The calls that have shown the token. Unless `looks_now`, some that have just come may be missing.
  std::vector<Call> take(const Token& token, Nanoseconds now, bool looks_now);

 private:
  void look();
  /// True when the call needs no more attention.
  bool hear(Call& call);

  const Socket socket_;
  std::mutex mutex_;
  std::deque<Call> unheard_;
  std::map<Token, std::vector<Call>> heard_;
  Nanoseconds looked_at_{0};
  bool has_warned_ = false;
};

}  // namespace echelon::plugin
