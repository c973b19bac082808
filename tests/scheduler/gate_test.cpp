#include "scheduler/gate/gate.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/scheduler/virtual_nic.h"

namespace echelon {
namespace {

using namespace std::chrono_literals;
using testing::VirtualNic;

const Urgency kUrgent = Urgency::of(Role::blocking);
const Urgency kBulk = Urgency::of(Role::bulk);
constexpr std::uint64_t kEndless = VirtualNic::kEndless;

struct LinkKind {
  BitRate rate;
  Nanoseconds round_trip;
};

/// A link whose rate and round trip the gate has learned from bulk traffic, with an idle urgent communicator.
class GateOnLink : public ::testing::TestWithParam<LinkKind> {
 protected:
  GateOnLink() {
    nic_.run_for(3 * span_);
    nic_.run_for(span_);
  }

  double share(const VirtualNic::Flow& flow) const {
    return static_cast<double>(flow.delivered) / static_cast<double>(span_);
  }

  const double round_trip_bytes_ =
      GetParam().rate.bytes_per_second() * Seconds(GetParam().round_trip).count();
  const std::uint64_t span_ = std::max(40e6, 200 * round_trip_bytes_);
  VirtualNic nic_{
      GetParam().rate,
      GetParam().round_trip,
      {.longest_hold = std::chrono::duration_cast<Nanoseconds>(Bytes{span_ / 8} / GetParam().rate)}};
  VirtualNic::Flow& bulk_ = nic_.add(1, kBulk, kEndless);
  VirtualNic::Flow& urgent_ = nic_.add(2, kUrgent, 0);
};

TEST_P(GateOnLink, BulkAloneFillsTheLinkWithBoundedBytesInFlight) {
  EXPECT_GT(share(bulk_), 0.98);
  const double usual = 1.3 * std::max(131072.0, 2.5 * round_trip_bytes_);
  EXPECT_LT(nic_.peak_in_flight, 2 * usual);  // A trial doubles the budget for a moment.
  int above_usual = 0;
  for (int i = 0; i < 100; ++i) {
    nic_.run_for(span_ / 8);
    above_usual += nic_.peak_in_flight > usual ? 1 : 0;
  }
  EXPECT_LE(above_usual, 10);
}

TEST_P(GateOnLink, UrgentTakesAllButTheFloor) {
  urgent_.backlog = kEndless;
  nic_.run_for(span_);
  EXPECT_GT(share(urgent_), 0.94);
  EXPECT_GT(share(bulk_), 0.018);
}

TEST_P(GateOnLink, EqualsShareEvenly) {
  const VirtualNic::Flow& other = nic_.add(3, kBulk, kEndless);
  nic_.run_for(span_);
  EXPECT_NEAR(share(bulk_), 0.5, 0.03);
  EXPECT_NEAR(share(other), 0.5, 0.03);
}

TEST_P(GateOnLink, UrgentTrafficThatIsSlowElsewhereDoesNotIdleTheLink) {
  urgent_.far_bottleneck = BitRate{GetParam().rate.bits_per_second / 4};
  urgent_.backlog = kEndless;
  nic_.run_for(span_);
  EXPECT_GT(share(urgent_), 0.23);
  EXPECT_GT(share(urgent_) + share(bulk_), 0.95);
}

TEST_P(GateOnLink, APausedThreadDoesNotIdleTheLinkWhileItStillCounts) {
  urgent_.backlog = kEndless;
  nic_.run_for(span_ / 4);
  urgent_.polled = false;
  const double before = nic_.bytes_carried();
  nic_.run_for(span_ / 10);
  EXPECT_GT(10 * (nic_.bytes_carried() - before) / span_, 0.8);
}

TEST_P(GateOnLink, AStuckPeerOrAStoppedThreadHoldsNobodyForLong) {
  for (bool* working : {&urgent_.answered, &urgent_.polled}) {
    urgent_.backlog = kEndless;
    nic_.run_for(span_ / 4);
    *working = false;
    nic_.run_for(span_ / 4);
    nic_.run_for(span_);
    EXPECT_GT(share(bulk_), 0.97);
    EXPECT_LT(nic_.peak_in_flight, 4 * nic_.peak_budget_ever);
    *working = true;
  }
}

TEST_P(GateOnLink, DelayedAcknowledgementsCostLittle) {
  bulk_.round_trip = std::chrono::duration_cast<Nanoseconds>(Bytes{2 * nic_.least_budget} / GetParam().rate);
  nic_.run_for(span_);
  EXPECT_GT(share(bulk_), 0.8);
}

TEST_P(GateOnLink, BetweenProcessesLevelsDecideAndDeadlinesDoNot) {
  bulk_.precedence = {Urgency::of(Seconds{1}), 0, 7};
  VirtualNic::Flow& neighbour = nic_.add(1, Urgency::of(Seconds{9}), kEndless, 1, 0);
  nic_.run_for(span_);
  EXPECT_GT(share(neighbour), 0.9);
  EXPECT_GT(share(bulk_), 0.018);

  neighbour.precedence.level = 7;
  nic_.run_for(span_);
  EXPECT_NEAR(share(neighbour), 0.5, 0.05);
  EXPECT_NEAR(share(bulk_), 0.5, 0.05);
}

TEST_P(GateOnLink, DeadlinesThatContradictTheLevelsDoNotIdleTheLink) {
  bulk_.precedence = {Urgency::of(Seconds{1}), 0, 7};
  urgent_.precedence = {Urgency::of(Seconds{2}), 0, 0};
  urgent_.backlog = kEndless;
  const VirtualNic::Flow& between = nic_.add(1, kBulk, kEndless, 1, 3);
  nic_.run_for(span_);
  EXPECT_GT(share(bulk_) + share(urgent_) + share(between), 0.97);
}

TEST_P(GateOnLink, AFrozenProcessHoldsNobodyForLongAndCarriesOnAfterwards) {
  bulk_.precedence.level = 7;
  VirtualNic::Flow& neighbour = nic_.add(1, kUrgent, kEndless, 1, 0);
  nic_.run_for(span_ / 4);
  neighbour.polled = false;
  nic_.run_for(span_ / 4);
  nic_.run_for(span_);
  EXPECT_GT(share(bulk_), 0.97);
  neighbour.polled = true;
  nic_.run_for(span_);
  EXPECT_GT(share(neighbour), 0.9);
}

INSTANTIATE_TEST_SUITE_P(Links, GateOnLink,
                         ::testing::Values(LinkKind{{200e6}, 200us}, LinkKind{{25e9}, 60us},
                                           LinkKind{{400e9}, 10us}, LinkKind{{400e9}, 100us}),
                         [](const auto& info) { return std::to_string(info.index); });

TEST(Gate, IsContestedOnlyWhileOneCommunicatorCouldOvertakeAnother) {
  Gate gate({});
  Gate::Connection first(gate);
  std::optional<Gate::Connection> second(gate);
  first.introduce(1, {kBulk});
  second->introduce(2, {kBulk});
  EXPECT_FALSE(gate.contested());
  first.introduce(1, {kUrgent});
  EXPECT_TRUE(gate.contested());
  second.reset();
  EXPECT_FALSE(gate.contested());
}

TEST(Gate, IsContestedByAnotherProcessUntilItsPartIsVacated) {
  const auto board = std::make_unique<Board>();
  Gate ours({}, *board, 0), theirs({}, *board, 5);
  Gate::Connection own(ours), other(theirs);
  own.introduce(1, {kBulk, 1, 7});
  other.introduce(1, {kBulk, 2, 7});
  EXPECT_TRUE(ours.shared());
  EXPECT_FALSE(ours.contested());
  other.introduce(1, {kBulk, 2, 3});
  EXPECT_TRUE(ours.contested());
  board->vacate(5);
  EXPECT_FALSE(ours.contested() || ours.shared());
}

TEST(Gate, FillsAFastLinkWhoseUsualRoundTripIsFarAboveItsShortest) {
  VirtualNic nic({400e9}, 3us);
  VirtualNic::Flow& bulk = nic.add(1, kBulk, 200'000);
  nic.add(2, kUrgent, 0);
  nic.run_for(10'000'000);
  bulk.round_trip = 25us;
  bulk.backlog = kEndless;
  nic.run_for(400'000'000);
  nic.run_for(400'000'000);
  EXPECT_GT(bulk.delivered, 380'000'000U);
  EXPECT_LT(nic.peak_in_flight, 6'000'000U);
}

TEST(Gate, ALinkThatSlowsDownIsSharedUntilItsOldRateIsForgotten) {
  VirtualNic nic({200e6}, 200us);
  const auto& bulk = nic.add(1, kBulk, kEndless);
  const auto& urgent = nic.add(2, kUrgent, kEndless);
  nic.run_for(40'000'000);
  nic.set_rate({100e6});
  constexpr double kBytesInASecond = 12.5e6;
  nic.run_for(5 * kBytesInASecond);
  EXPECT_GT(urgent.delivered, 0.48 * 5 * kBytesInASecond);
  EXPECT_GT(urgent.delivered + bulk.delivered, 0.98 * 5 * kBytesInASecond);
  nic.run_for(15 * kBytesInASecond);
  nic.run_for(5 * kBytesInASecond);
  EXPECT_GT(urgent.delivered, 0.94 * 5 * kBytesInASecond);
}

TEST(Gate, ServesDeadlinesInOrder) {
  VirtualNic nic({10e9}, 20us);
  const auto& late = nic.add(1, Urgency::of(Seconds{3}), 10'000'000);
  const auto& early = nic.add(2, Urgency::of(Seconds{1}), 10'000'000);
  const auto& middle = nic.add(3, Urgency::of(Seconds{2}), 10'000'000);
  nic.run_for(11'500'000);
  EXPECT_EQ(early.delivered, 10'000'000U);
  nic.run_for(10'500'000);
  EXPECT_EQ(middle.backlog, 0U);
  EXPECT_GT(late.backlog, 7'000'000U);
}

TEST(Gate, ACrowdKeepsTheOrderTheFloorAndTheLinkFull) {
  VirtualNic nic({25e9}, 60us);
  std::vector<const VirtualNic::Flow*> flows(24);
  for (std::size_t i = 0; i < flows.size(); ++i)
    flows[i] = &nic.add(i / 8, i < 8 ? kUrgent : kBulk, kEndless);
  nic.run_for(40'000'000);
  nic.run_for(40'000'000);
  std::array<double, 3> shares{};
  for (std::size_t i = 0; i < flows.size(); ++i) shares.at(i / 8) += flows[i]->delivered / 40e6;
  EXPECT_GT(shares[0], 0.92);
  EXPECT_GT(std::min(shares[1], shares[2]), 0.015);
  EXPECT_NEAR(flows[0]->delivered / 40e6, shares[0] / 8, 0.02);
  EXPECT_LT(nic.peak_in_flight, 3 * nic.peak_budget_ever);
}

TEST(Gate, EverythingIsDeliveredWhoeverPauses) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    VirtualNic nic({1e9}, 100us);
    std::vector<VirtualNic::Flow*> flows(seed % 3 == 0 ? 16 : 8);
    for (auto*& flow : flows) flow = &nic.add(random() % 4, Urgency::of(Seconds(random() % 3)), 0);
    for (int turn = 0; turn < 40; ++turn) {
      VirtualNic::Flow& flow = *flows[random() % flows.size()];
      flow.backlog += random() % 600'000;
      flow.polled = random() % 4 != 0;
      flow.answered = random() % 4 != 0;
      nic.run_for(random() % 400'000);
    }
    // One stays broken; the others must finish all the same.
    for (auto* flow : flows) flow->polled = flow->answered = true;
    flows[0]->answered = false;
    nic.run_for(60'000'000);
    for (std::size_t i = 1; i < flows.size(); ++i)
      EXPECT_EQ(flows[i]->backlog + flows[i]->in_flight.size(), 0U);
  }
}

TEST(Gate, EverythingIsDeliveredWhateverIsWrittenOnTheBoard) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    VirtualNic nic({1e9}, 100us);
    const std::array flows{&nic.add(1, kBulk, 3'000'000, 0, 7), &nic.add(2, kUrgent, 3'000'000, 1, 0)};
    auto* bytes = reinterpret_cast<unsigned char*>(nic.board.get());
    for (int turn = 0; turn < 4; ++turn) {
      nic.run_for(random() % 1'000'000);
      const int byte = std::array{-1, 0, 0x7f, 0x80, 0xff, -1}[(seed + turn) % 6];
      std::generate_n(bytes, sizeof(Board), [&] { return byte < 0 ? random() : byte; });
    }
    for (int turn = 0; turn < 300 && flows[0]->backlog + flows[1]->backlog > 0; ++turn) nic.run_for(100'000);
    EXPECT_EQ(flows[0]->backlog + flows[1]->backlog, 0U);
  }
}

TEST(Gate, MoreConnectionsThanSeatsAreAllServed) {
  VirtualNic nic({10e9}, 20us);
  std::vector<const VirtualNic::Flow*> flows(Board::kSeats + 4);
  for (auto*& flow : flows) flow = &nic.add(1, kBulk, 8192);
  nic.run_for(3 * flows.size() * 8192 + 1'000'000);
  for (const auto* flow : flows) EXPECT_EQ(flow->delivered, 8192U);
}

TEST(Roles, FollowKindAndSize) {
  EXPECT_EQ(infer_role(Operation::send, {1 << 30}), Role::blocking);
  EXPECT_EQ(infer_role(Operation::allreduce, {4}), Role::blocking);
  EXPECT_EQ(infer_role(Operation::allgather, {1 << 25}), Role::gather);
  EXPECT_EQ(infer_role(Operation::reducescatter, {1 << 25}), Role::bulk);
  const std::vector<Urgency> order{kUrgent,
                                   Urgency::of(Seconds{0}),
                                   Urgency::of(Seconds{1e6}),
                                   Urgency::of(Role::gather),
                                   Urgency::of(Role::unknown),
                                   kBulk};
  EXPECT_EQ(std::adjacent_find(order.begin(), order.end(), std::greater_equal()), order.end());
}

}  // namespace
}  // namespace echelon
