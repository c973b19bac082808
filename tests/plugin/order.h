#pragma once

#include <gmock/gmock.h>

#include "tests/plugin/host.h"

namespace echelon::testing {

constexpr std::size_t kSize = 4 << 20;
constexpr std::size_t kWindow = 128 << 10;

/// Two communicators on one sending host, each with a connection that the gate has seen in use.
class Order : public ::testing::Test {
 protected:
  /// With `neighbours`, the second communicator is another process's, which has those variables too.
  void start(Variables variables = {}, std::optional<Variables> neighbours = {}) {
    variables.insert(
        {{"ECHELON_POLICY", "plan"}, {"ECHELON_JOB", "j"}});  // No trials, which take iterations.
    a_.emplace(variables);
    if (neighbours) {
      neighbours->merge(variables);
      neighbour_.emplace(*neighbours);
    }
    Host& second = neighbour_ ? *neighbour_ : *a_;
    first_ = a_->communicator();
    second_ = second.communicator();
    one_.emplace(*a_, b_, kSize);
    two_.emplace(second, b_, kSize);
  }

  /// Looks into an open receive's buffer, which DPDK's own thread may be filling, as a NIC would.
  __attribute__((no_sanitize("thread"))) static std::size_t bytes_arrived(const Link& link) {
    const std::uint8_t* sink = link.sink.data();
    std::size_t arrived = 0;
    for (std::size_t place = 0; place < kSize; ++place) arrived += sink[place] != 0 ? 1 : 0;
    return arrived;
  }

  __attribute__((no_sanitize("thread"))) static bool has_arrived(const Link& link, std::size_t place) {
    const std::uint8_t* sink = link.sink.data();
    return sink[place] != 0;
  }

  /// Sends `earlier` on the first link, then `later` on the second. Returns how much of the earlier had
  /// arrived when the later was seven eighths there. Once its last window is posted the earlier may go, and
  /// on a busy host all of that can arrive before the later's completion does.
  std::size_t race(const Announced& earlier, const Announced& later) {
    const StoppedGateClock stopped;
    one_->transfer(0, &earlier);
    two_->transfer(0, &later);
    std::array<void*, 2> receives{one_->receive({one_->incoming(0, kSize)}),
                                  two_->receive({two_->incoming(0, kSize)})};
    std::array<void*, 2> sends{one_->send(one_->outgoing(0, kSize), &earlier),
                               two_->send(two_->outgoing(0, kSize), &later)};
    const auto poll = [&] {
      for (int i = 0; i < 2; ++i) {
        if (sends[i] != nullptr && (i == 0 ? one_ : two_)->from.test(sends[i], nullptr)) sends[i] = nullptr;
        if (receives[i] != nullptr && b_.net().test(receives[i], nullptr)) receives[i] = nullptr;
      }
    };
    await([&] { return poll(), has_arrived(*two_, kSize / 8 * 7); });
    const std::size_t arrived = bytes_arrived(*one_);
    await([&] { return poll(), sends == decltype(sends){} && receives == sends; });
    EXPECT_TRUE(one_->arrived(0, kSize) && two_->arrived(0, kSize));
    return arrived;
  }

  /// How much of a bulk send gets out while its sender learns of no acknowledgement.
  std::size_t bytes_posted_unacknowledged() {
    const StoppedGateClock stopped;
    const Announced bulk(*first_, Operation::allreduce);
    one_->transfer(kSize / 4, &bulk);
    std::fill(one_->sink.begin(), one_->sink.end(), 0);
    void* receive = one_->receive({one_->incoming(0, kSize)});
    void* send = one_->send(one_->outgoing(0, kSize), &bulk);
    bool done = false;
    await([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      for (int poll = 0; poll < 100 && !done; ++poll) done = b_.net().test(receive, nullptr);
      return bytes_arrived(*one_) > 0;
    });
    const std::size_t arrived = bytes_arrived(*one_);
    one_->finish({send}, done ? nullptr : receive);
    return arrived;
  }

  std::vector<std::string> totals() {
    one_.reset();
    two_.reset();
    std::vector<std::string> lines = log_.lines_with("closed connection");
    EXPECT_FALSE(lines.empty());
    return lines;
  }

  Log log_;
  TemporaryFolder folder_;
  std::optional<Host> a_, neighbour_;
  Host b_{{}, driver::kNewestNetVersion, 1};
  std::unique_ptr<Profiler> first_, second_;
  std::optional<Link> one_, two_;
};

}  // namespace echelon::testing
