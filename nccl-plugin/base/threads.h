#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "base/units.h"
#include "nccl-plugin/base/process.h"

namespace echelon::plugin {

/// A thread that takes no signals, as those are for the host's threads.
std::thread start_deaf(std::function<void()> body);

/// For a lock that is taken on every call and almost never contended. It costs a quarter of a mutex.
class SpinLock {
 public:
  bool try_lock() { return !is_held_.exchange(true, std::memory_order_acquire); }
  void lock() {
    while (!try_lock()) [[unlikely]] std::this_thread::yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

  /// For its holder: lets others have it during a slow step.
  template <typename Step>
  auto without(Step step) {
    const std::unique_ptr<SpinLock, void (*)(SpinLock*)> retaken(this, [](SpinLock* self) { self->lock(); });
    unlock();
    return step();
  }

 private:
  std::atomic<bool> is_held_{false};
};

/// Runs a step on a thread of its own for as long as it lives. The step returns how long to wait.
class Ticker {
 public:
  explicit Ticker(std::function<Nanoseconds()> step);
  ~Ticker();

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable wake;
    bool is_stopping = false;
    std::thread thread;
  };

  std::unique_ptr<State> state_ = std::make_unique<State>();
  int process_ = process_id();
};

/// One object for all who hold it at a time. A forked child gets another, as it lacks the first's threads.
template <typename T>
class WhileHeld {
 public:
  template <typename Make>
  std::shared_ptr<T> get(Make make) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<T> object = process_ == process_id() ? held_.lock() : nullptr;
    if (!object) held_ = object = make();
    process_ = process_id();
    return object;
  }

 private:
  std::mutex mutex_;
  std::weak_ptr<T> held_;
  int process_ = 0;
};

}  // namespace echelon::plugin
