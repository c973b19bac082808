#include "nccl-plugin/base/threads.h"

#include <csignal>

namespace echelon::plugin {

std::thread start_deaf(std::function<void()> body) {
  struct Deafness {
    Deafness() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Deafness() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const inherited;
  return std::thread(std::move(body));
}

Ticker::Ticker(std::function<Nanoseconds()> step) {
  state_->thread = start_deaf([&state = *state_, step = std::move(step)] {
    for (bool is_stopping = false; !is_stopping;) {
      const Nanoseconds pause = step();
      std::unique_lock lock(state.mutex);
      is_stopping = state.wake.wait_for(lock, pause, [&] { return state.is_stopping; });
    }
  });
}

Ticker::~Ticker() {
  if (process_ != process_id()) {
    static_cast<void>(state_.release());  // The thread stayed with the parent.
    return;
  }
  {
    const std::lock_guard lock(state_->mutex);
    state_->is_stopping = true;
  }
  state_->wake.notify_one();
  state_->thread.join();
}

}  // namespace echelon::plugin
