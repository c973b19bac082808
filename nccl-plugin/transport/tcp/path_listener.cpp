#include "nccl-plugin/transport/tcp/path_listener.h"

#include <utility>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

Token PathListener::enrol() {
  Token token;
  draw_token(token);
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
    try {
      constexpr int kMostRounds = 64;
      for (int round = 1; calls_.poll([&](Call& call) { keep(call); }) && looks_now && round < kMostRounds;
           ++round) {
      }
    } catch (const Failure& failure) {
      if (!std::exchange(has_warned_, true)) log_warning(failure.what());
    }
  }
  return std::exchange(heard_.at(token), {});
}

void PathListener::keep(Call& call) {
  const auto found = heard_.find(call.greeting.token);
  if (found == heard_.end()) return;
  if (call.greeting.is_optional != 0) {
    if (call.socket.is_near_the_limit()) return;
    call.socket.write_if_possible(1);
  }
  found->second.push_back(std::move(call));
}

}  // namespace echelon::plugin
