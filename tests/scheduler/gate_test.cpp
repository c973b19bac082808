#include "scheduler/gate/gate.h"

#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "tests/scheduler/random_link.h"

namespace echelon {
namespace {

using namespace std::chrono_literals;
using testing::RandomLink;
using testing::VirtualNic;

const Priority kUrgent{Deadline::of(Role::blocking)};
const Priority kBulk{Deadline::of(Role::bulk), 0, 7};
constexpr std::uint64_t kEndless = VirtualNic::kEndless;

TEST(Admission, KeepsRoomForWhatComesFirstButNeverRefusesAnEmptyNic) {
  EXPECT_TRUE(admits(60, 30, 100));
  EXPECT_FALSE(admits(60, 40, 100));
  EXPECT_TRUE(admits(0, 1e9, 100));
}

TEST(Admission, BytesOnTheirWayAreNotQueued) {
  EXPECT_EQ((NicLoad{.rate = 50, .busy_for = 1000, .in_flight = 1e8}.queued()), 50'000);
  EXPECT_EQ((NicLoad{.rate = 50, .busy_for = -5, .in_flight = 1e8}.queued()), 0);
  EXPECT_EQ((NicLoad{.rate = 50, .busy_for = 1e6, .in_flight = 4096}.queued()), 4096);
}

TEST(Admission, ASlowLinkGetsASmallerWindowUnlessTheLeastIsGiven) {
  const NicLoad slow{.rate = 0.025, .poll_interval = 10e3}, fast{.rate = 3, .poll_interval = 10e3};
  EXPECT_EQ(slow.window({}), 37'500);
  EXPECT_EQ(fast.window({}), 128 << 10);
  EXPECT_EQ(slow.window({.least_window = Bytes{100'000}}), 100'000);
  EXPECT_EQ(fast.window({.most_window = Bytes{50'000}}), 50'000);
}

TEST(Admission, ThePollIntervalFollowsTheLoopAndNotOnePause) {
  double interval = 10e3;
  for (int poll = 0; poll < 20; ++poll) interval = next_poll_interval(interval, 100e3);
  EXPECT_NEAR(interval, 100e3, 1e3);
  EXPECT_LE(next_poll_interval(interval, 1e9), 150e3);
}

constexpr unsigned kRandomLinks = 24;

TEST(RandomLinks, CarryWhatTheyWouldWithNoGate) {
  for (unsigned seed = 0; seed < kRandomLinks; ++seed) {
    RandomLink gated(seed, true);
    EXPECT_GE(gated.bytes_carried(), 0.98 * RandomLink(seed, false).bytes_carried())
        << "seed " << seed << ": " << gated.description();
  }
}

TEST(RandomLinks, LetAnUrgentSendPass) {
  for (unsigned seed = 0; seed < kRandomLinks; ++seed) {
    RandomLink gated(seed, true);
    EXPECT_LE(gated.time_of_a_send(false) / RandomLink(seed, false).time_of_a_send(true), 1.15)
        << "seed " << seed << ": " << gated.description();
  }
}

struct LinkKind {
  BitRate rate;
  bool is_known;
  bool serves_in_turn;
  Nanoseconds round_trip;
  Nanoseconds loop;
  Nanoseconds span;  ///< Of a measurement.
};

/// A link that the gate has measured under bulk traffic, with an idle urgent communicator.
class GateOnLink : public ::testing::TestWithParam<LinkKind> {
 protected:
  GateOnLink() { run(3); }

  VirtualNic::Thread& add(Priority priority, std::uint64_t backlog, int flows = 1) {
    VirtualNic::Thread& thread = nic_.add_thread(priority, link_.loop);
    for (int flow = 0; flow < flows; ++flow)
      nic_.add_flow(thread, link_.round_trip, backlog).window = link_.is_known ? 32 << 20 : 1 << 20;
    return thread;
  }

  /// Returns the share of the link that was used.
  double run(double spans = 1) {
    const auto time = std::chrono::duration_cast<Nanoseconds>(spans * link_.span);
    capacity_ = rate_.bytes_per_second() * Seconds(time).count();
    return nic_.run_for(time) / capacity_;
  }
  void scope_the_rate(double factor) { nic_.set_rate(rate_ = {factor * link_.rate.bits_per_second}); }
  double share(const VirtualNic::Thread& thread) const { return thread.delivered() / capacity_; }

  const LinkKind link_ = GetParam();
  BitRate rate_ = link_.rate;
  double capacity_ = 0;
  VirtualNic nic_{{rate_,
                   link_.is_known ? std::optional(BitRate{rate_.bits_per_second / 0.97}) : std::nullopt,
                   link_.serves_in_turn}};
  VirtualNic::Thread& bulk_ = add(kBulk, kEndless);
  VirtualNic::Thread& urgent_ = add(kUrgent, 0);
  VirtualNic::Flow& urgent_flow_ = urgent_.flows[0];
};

TEST_P(GateOnLink, BulkAloneFillsTheLinkWithAShortQueue) {
  const double window = std::max(131072.0, 2 * rate_.bytes_per_second() * Seconds(link_.loop + 10us).count());
  double used = 0;
  int long_queues = 0;
  for (int i = 0; i < 100; ++i) {
    used += run(0.05) / 100;
    long_queues += nic_.queued() > 2 * window ? 1 : 0;
  }
  EXPECT_GT(used, 0.98);
  EXPECT_LE(long_queues, 10);
}

TEST_P(GateOnLink, UrgentTakesAllButTheFloor) {
  urgent_flow_.backlog = kEndless;
  run();
  EXPECT_GT(share(urgent_), 0.94);
  EXPECT_GT(share(bulk_), 0.018);
}

TEST_P(GateOnLink, EqualsShareEvenly) {
  const VirtualNic::Thread& other = add(kBulk, kEndless, 3);
  run();
  EXPECT_GT(run(), 0.98);
  EXPECT_NEAR(share(bulk_), 0.5, 0.05);
  for (const VirtualNic::Flow& flow : other.flows) EXPECT_NEAR(flow.delivered / capacity_, 0.5 / 3, 0.03);
}

TEST_P(GateOnLink, ServesDeadlinesInOrder) {
  const VirtualNic::Thread& late = add({Deadline::of(Seconds{3})}, kEndless);
  const VirtualNic::Thread& early = add({Deadline::of(Seconds{1})}, kEndless);
  run();
  run();
  EXPECT_GT(share(early), 0.92);
  EXPECT_GT(std::min(share(late), share(bulk_)), 0.018);
}

TEST_P(GateOnLink, ASlowPeerDoesNotIdleTheLink) {
  for (const double part : {0.25, 0.7}) {
    urgent_flow_.far_bottleneck = BitRate{part * rate_.bits_per_second};
    urgent_flow_.backlog = kEndless;
    run();
    EXPECT_GT(run(4), 0.98) << part;
    EXPECT_GT(share(urgent_), 0.85 * part);
  }
}

TEST_P(GateOnLink, ATimeWithOnlyASlowPeerDoesNotSlowTheNext) {
  bulk_.flows[0].backlog = 0;
  urgent_flow_.far_bottleneck = BitRate{rate_.bits_per_second / 20};
  urgent_flow_.window = 1 << 20;
  urgent_flow_.backlog = kEndless;
  run(2 + 1.5s / link_.span);
  bulk_.flows[0].backlog = kEndless;
  EXPECT_GT(run(), 0.95);
}

TEST_P(GateOnLink, AStuckPeerOrAStoppedThreadDoesNotIdleTheLink) {
  for (bool* working : {&urgent_flow_.answered, &urgent_.polled}) {
    urgent_flow_.backlog = kEndless;
    run(0.25);
    *working = false;
    EXPECT_GT(run(), 0.98);
    *working = true;
  }
}

TEST_P(GateOnLink, APathThatBecomesLongerDoesNotIdleTheLink) {
  bulk_.flows[0].window = 256 << 20;
  bulk_.flows[0].round_trip = link_.is_known ? 2ms : 50ms;
  EXPECT_GT(run(), 0.98);
  EXPECT_GT(run(4), 0.98);
}

TEST_P(GateOnLink, TheOrderReturnsWithinASecondOfASlowdownAndTheRateAfterIt) {
  urgent_flow_.backlog = kEndless;
  run();
  scope_the_rate(0.5);
  EXPECT_GT(run(1.0s / link_.span), 0.98);
  EXPECT_GT(run(), 0.98);
  EXPECT_GT(share(urgent_), 0.9);
  scope_the_rate(1);
  run(link_.is_known ? 0.2s / link_.span : 0.5);
  EXPECT_GT(run(), 0.9);
}

TEST_P(GateOnLink, BetweenProcessesLevelsDecideAndDeadlinesDoNot) {
  bulk_.priority.deadline = Deadline::of(Seconds{1});
  VirtualNic::Thread& neighbour = add({Deadline::of(Seconds{9}), 1, 0}, kEndless);
  run(3);
  run();
  EXPECT_GT(share(neighbour), 0.9);
  EXPECT_GT(share(bulk_), 0.018);

  neighbour.priority.level = 7;
  run();
  EXPECT_NEAR(share(neighbour), 0.5, 0.05);
  EXPECT_NEAR(share(bulk_), 0.5, 0.05);
}

TEST_P(GateOnLink, DeadlinesThatContradictTheLevelsDoNotIdleTheLink) {
  bulk_.priority = {Deadline::of(Seconds{1}), 0, 7};
  urgent_.priority = {Deadline::of(Seconds{2}), 0, 0};
  urgent_flow_.backlog = kEndless;
  add({kBulk.deadline, 1, 3}, kEndless);
  run(3);
  EXPECT_GT(run(), 0.98);
}

TEST_P(GateOnLink, AFrozenProcessDoesNotIdleTheLinkAndCarriesOnAfterwards) {
  VirtualNic::Thread& neighbour = add({kUrgent.deadline, 1, 0}, kEndless);
  run(3);
  neighbour.polled = false;
  EXPECT_GT(run(), 0.98);
  neighbour.polled = true;
  run();
  EXPECT_GT(share(neighbour), 0.9);
}

INSTANTIATE_TEST_SUITE_P(Links, GateOnLink,
                         ::testing::Values(LinkKind{{200e6}, false, false, 200us, 100us, 4s},
                                           LinkKind{{25e9}, true, true, 60us, 20us, 100ms},
                                           LinkKind{{400e9}, true, true, 10us, 10us, 50ms},
                                           LinkKind{{400e9}, true, false, 100us, 50us, 50ms}),
                         [](const auto& info) { return std::to_string(info.index); });

/// A process sees only its own completions. Here another ends each burst, and the link then pauses.
TEST(LinkRate, APauseThatAnotherProcessBeganIsNotASlowLink) {
  constexpr std::uint32_t kChunk = 25'000;  // A millisecond's worth.
  LinkRate rate(std::nullopt);
  LinkRate::Completion completion{.bytes = kChunk, .round_trip = 1ms};
  for (int burst = 0; burst < 50; ++burst) {
    completion.posted = completion.time;
    for (std::uint64_t left = 40; left-- > 0;) {
      completion.time += 1ms;
      completion.acknowledged += kChunk;
      completion.in_flight = left * kChunk;
      if (left >= 20) rate.record(completion);
    }
    completion.empty_at = completion.acknowledged;
    completion.time += 60ms;
  }
  EXPECT_NEAR(rate.delivered(), 0.025, 0.001);
}

TEST(Gate, IsContestedOnlyWhileOneCommunicatorCouldOvertakeAnother) {
  Gate gate({}, {});
  Gate::Connection first(gate);
  std::optional<Gate::Connection> second(gate);
  first.introduce(1, kBulk);
  second->introduce(2, kBulk);
  EXPECT_FALSE(gate.contested());
  first.introduce(1, kUrgent);
  EXPECT_TRUE(gate.contested());
  second.reset();
  EXPECT_FALSE(gate.contested());
}

TEST(Gate, IsContestedByAnotherProcessUntilItsSlotIsVacated) {
  const auto table = std::make_unique<GateTable>();
  Gate ours({}, {}, *table, 0), theirs({}, {}, *table, 5);
  Gate::Connection own(ours), other(theirs);
  own.introduce(1, {kBulk.deadline, 1, 7});
  other.introduce(1, {kBulk.deadline, 2, 7});
  EXPECT_FALSE(ours.contested());
  other.introduce(1, {kBulk.deadline, 2, 3});
  EXPECT_TRUE(ours.contested());
  table->vacate(5);
  EXPECT_FALSE(ours.contested());
}

TEST(Gate, EverythingIsDeliveredWhoeverPauses) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    VirtualNic nic({{1e9}}, seed);
    std::vector<VirtualNic::Thread*> threads(8);
    for (auto*& thread : threads) {
      thread = &nic.add_thread({Deadline::of(Seconds(random() % 3))}, 50us);
      for (int flow = 0; flow < 2; ++flow) nic.add_flow(*thread, 100us, 0);
    }
    for (int turn = 0; turn < 40; ++turn) {
      VirtualNic::Thread& thread = *threads[random() % threads.size()];
      VirtualNic::Flow& flow = thread.flows[random() % 2];
      flow.backlog += random() % 600'000;
      thread.polled = random() % 4 != 0;
      flow.answered = random() % 4 != 0;
      nic.run_for(1us * (random() % 3000));
    }
    // One peer stays silent; the others must finish all the same.
    for (auto* thread : threads)
      thread->polled = thread->flows[0].answered = thread->flows[1].answered = true;
    threads[0]->flows[0].answered = false;
    nic.run_for(500ms);
    for (auto* thread : threads) {
      for (const VirtualNic::Flow& flow : thread->flows) EXPECT_TRUE(flow.is_idle() || !flow.answered);
    }
  }
}

TEST(Gate, EverythingIsDeliveredWhateverIsWrittenInTheTable) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    VirtualNic nic({{1e9}, BitRate{1e9}}, seed);
    const std::array flows{&nic.add_flow(nic.add_thread(kBulk, 50us), 100us, 3'000'000),
                           &nic.add_flow(nic.add_thread({kUrgent.deadline, 1}, 50us), 100us, 3'000'000)};
    auto* bytes = reinterpret_cast<unsigned char*>(nic.table.get());
    for (int turn = 0; turn < 4; ++turn) {
      nic.run_for(1us * (random() % 8000));
      const int byte = std::array{-1, 0, 0x7f, 0x80, 0xff, -1}[(seed + turn) % 6];
      std::generate_n(bytes, sizeof(GateTable), [&] { return byte < 0 ? random() : byte; });
    }
    const auto is_over = [&] { return flows[0]->is_idle() && flows[1]->is_idle(); };
    for (int turn = 0; turn < 300 && !is_over(); ++turn) nic.run_for(10ms);
    EXPECT_TRUE(is_over());
  }
}

TEST(Gate, MoreCommunicatorsThanClaimsAreAllServed) {
  VirtualNic nic({{10e9}, BitRate{10e9}});
  std::vector<const VirtualNic::Flow*> flows(GateTable::kClaims + 4);
  for (auto*& flow : flows) flow = &nic.add_flow(nic.add_thread(kBulk, 20us), 20us, 100'000);
  nic.run_for(6ms);
  for (const auto* flow : flows) EXPECT_EQ(flow->delivered, 100'000U);
}

/// It is for TSan as much as for its assertions. Threads share communicators, gates and a table.
TEST(Gate, ThreadsThatDecideAtOnceLoseNoBytes) {
  constexpr std::uint64_t kBytes = 200 << 20;
  const auto table = std::make_unique<GateTable>();
  std::array<Gate, 2> gates{Gate({}, BitRate{100e9}, *table, 0), Gate({}, BitRate{100e9}, *table, 1)};
  std::atomic<std::int64_t> clock{0};
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (std::uint32_t index = 0; index < 6; ++index) {
    threads.emplace_back([&, index] {
      const Priority priority{{index / 4}, index % 2};
      Gate::Connection connection(gates.at(index % 2));
      connection.introduce(index / 4, priority);
      std::deque<Gate::Grant> in_flight;
      for (std::uint64_t left = kBytes; left > 0 || !in_flight.empty();) {
        const Nanoseconds now{clock.fetch_add(1000, std::memory_order_relaxed)};
        for (; !in_flight.empty() && now - in_flight[0].time > 50us; in_flight.pop_front())
          connection.acknowledge(in_flight[0], now);
        if (left == 0) connection.withdraw();
        if (left == 0) continue;
        if (const Gate::Grant grant = connection.request({index / 4, priority, left, left}, now))
          left -= in_flight.emplace_back(grant).bytes;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(*table->acknowledged, 6 * kBytes);
  EXPECT_EQ(table->in_flight(), 0U);
}

TEST(Roles, FollowKindAndSize) {
  EXPECT_EQ(infer_role(Operation::send, {1 << 30}), Role::blocking);
  EXPECT_EQ(infer_role(Operation::allreduce, {4}), Role::blocking);
  EXPECT_EQ(infer_role(Operation::allgather, {1 << 25}), Role::gather);
  EXPECT_EQ(infer_role(Operation::reducescatter, {1 << 25}), Role::bulk);
  const std::vector<Deadline> order{
      kUrgent.deadline,           Deadline::of(Seconds{0}),    Deadline::of(Seconds{1e6}),
      Deadline::of(Role::gather), Deadline::of(Role::unknown), kBulk.deadline};
  EXPECT_EQ(std::adjacent_find(order.begin(), order.end(), std::greater_equal()), order.end());
}

}  // namespace
}  // namespace echelon
