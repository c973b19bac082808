#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace echelon::standin {

/// A CUDA stream: work that runs in order, behind the thread that queued it.
class Stream {
 public:
  /// Becomes ready when the stream reaches it.
  using Mark = std::shared_future<void>;

  Stream() : worker_([this] { work(); }) {}

  /// Finishes what was queued.
  ~Stream() {
    enqueue(nullptr);
    worker_.join();
  }

  void enqueue(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    queued_.notify_one();
  }

  Mark mark() {
    auto reached = std::make_shared<std::promise<void>>();
    Mark mark = reached->get_future();
    enqueue([reached] { reached->set_value(); });
    return mark;
  }

 private:
  void work() {
    for (;;) {
      std::unique_lock lock(mutex_);
      queued_.wait(lock, [&] { return !jobs_.empty(); });
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      if (!job) return;
      job();
    }
  }

  std::mutex mutex_;
  std::condition_variable queued_;
  std::deque<std::function<void()>> jobs_;
  std::thread worker_;
};

}  // namespace echelon::standin
