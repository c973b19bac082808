#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "nccl-plugin/socket/greeted_listener.h"
#include "nccl-plugin/transport/tcp/frames.h"

namespace echelon::plugin {

/// Takes the calls for further paths and control streams, for all of a process's connections on one
/// interface. It has no thread: the kernel keeps a call and its bytes until a connection is next polled.
/// Thread-safe.
class PathListener {
 public:
  using Call = GreetedListener<Resumption>::Call;

  explicit PathListener(const Address& address) : calls_(address) {}

  std::uint16_t port() const { return calls_.port(); }
  Token enrol();
  void withdraw(const Token& token);
  /// The calls that have shown the token. Unless `looks_now`, some that have just come may be missing.
  std::vector<Call> take(const Token& token, Nanoseconds now, bool looks_now);

 private:
  void keep(Call& call);

  std::mutex mutex_;
  GreetedListener<Resumption> calls_;
  std::map<Token, std::vector<Call>> heard_;
  Nanoseconds looked_at_{0};
  bool has_warned_ = false;
};

}  // namespace echelon::plugin
