#include "nccl-plugin/tcp/path_listener.h"

#include <unistd.h>

#include <utility>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

Token PathListener::enrol() {
  Token token;
  if (getentropy(token.data(), token.size()) != 0) throw system_failure("draw a random token");
  const std::lock_guard lock(mutex_);
  heard_[token];
  return token;
}

void PathListener::withdraw(const Token& token) {
  const std::lock_guard lock(mutex_);
  heard_.erase(token);
}

std::vector<PathListener::Call> PathListener::take(const Token& token, Nanoseconds now, bool looks_now) {
  const std::lock_guard lock(mutex_);
  if (looks_now || now - looked_at_ >= std::chrono::milliseconds(1)) {
    looked_at_ = now;
    look();
  }
  return std::exchange(heard_.at(token), {});
}

void PathListener::look() {
  constexpr std::size_t kMostUnheard = 256;
  for (auto call = unheard_.begin(); call != unheard_.end();)
    call = hear(*call) ? unheard_.erase(call) : call + 1;
  try {
    for (std::size_t count = 0; count < kMostUnheard; ++count) {
      std::optional<Socket> socket = socket_.accept();
      if (!socket) return;
      Call call{std::move(*socket)};
      if (hear(call)) continue;
      if (unheard_.size() == kMostUnheard) unheard_.pop_front();
      unheard_.push_back(std::move(call));
    }
  } catch (const Failure& failure) {
    if (!std::exchange(has_warned_, true)) log_warning(failure.what());
  }
}

bool PathListener::hear(Call& call) {
  try {
    if (!call.socket.read_rest(bytes_of(call.greeting), call.read)) return false;
  } catch (const Failure&) {
    return true;  // Senders call on several sockets at once, and keep one.
  }
  const auto found = heard_.find(call.greeting.token);
  if (found == heard_.end()) return true;
  if (call.greeting.is_optional != 0) {
    if (call.socket.is_near_the_limit()) return true;
    call.socket.write_if_possible(1);
  }
  found->second.push_back(std::move(call));
  return true;
}

}  // namespace echelon::plugin
