#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace echelon {

/// Calls `work(i)` for each i below `count`, on up to `most_threads` of the machine's cores.
/// Rethrows what one of the calls throws.
template <typename Work>
void in_parallel(std::size_t count, std::size_t most_threads, const Work& work) {
  static const std::size_t cores = std::thread::hardware_concurrency();
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    for (std::size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min({count, most_threads, cores}))
    helpers.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

/// Starts `work` beside the caller if there may be several threads, and otherwise when its result is asked
/// for.
template <typename Work>
auto beside(std::size_t most_threads, Work work) {
  return std::async(most_threads > 1 ? std::launch::async : std::launch::deferred, std::move(work));
}

}  // namespace echelon
