// How the packet protocol uses a link, in virtual time.

#include <gmock/gmock.h>

#include <deque>

#include "tests/support/environment.h"
#include "tests/support/packet_network.h"

namespace echelon::testing {
namespace {

using namespace std::chrono_literals;

/// Endless messages, straight on a pair of wires.
class Stream final : plugin::SendWire::Events, plugin::ReceiveWire::Events {
 public:
  Stream(PacketNetwork& network, Deadline deadline, int messages = 8)
      : wires_(network.connect()), deadline_(deadline) {
    for (int open = 0; open < messages; ++open) offer();
  }

  void poll() {
    wires_.first->poll(*this, true);
    wires_.first->commit();
    wires_.second->poll(*this);
    for (; to_offer_ > 0; --to_offer_) offer();
  }

  double delivered = 0;

 private:
  static constexpr std::uint32_t kMessage = 64 << 10;

  void offer() {
    wires_.second->offer({slot_++ % plugin::kReceiveSlots,
                          1,
                          {plugin::Target{reinterpret_cast<std::uintptr_t>(sink_.data()), kMessage}}});
  }
  void on_credit(const plugin::Credit& credit) override {
    wires_.first->post({.message = {source_.data(), kMessage},
                        .receive = credit.slot,
                        .length = kMessage,
                        .priority = {deadline_}});
  }
  void on_message(std::uint32_t, std::uint32_t, std::uint32_t size) override {
    delivered += size;
    ++to_offer_;
  }
  void on_chunk_done(int) override {}
  void on_flushed() override {}

  std::byte* destination(std::uint32_t, std::uint32_t, std::uint32_t) override { return nullptr; }

  std::vector<std::byte> source_{kMessage}, sink_{kMessage};
  decltype(std::declval<PacketNetwork>().connect()) wires_;
  Deadline deadline_;
  std::uint32_t slot_ = 0;
  int to_offer_ = 0;
};

class Packets : public ::testing::Test {
 protected:
  Packets() { link_.nanoseconds_per_byte = 8; }

  /// Each stream's share of the link's 1 Gbit/s in that time.
  std::vector<double> shares(Nanoseconds span) {
    for (Stream& stream : streams_) stream.delivered = 0;
    link_.frames = link_.overflowed = 0;
    for (const Nanoseconds end = network_.now + span; network_.now < end; network_.now += 50us) {
      for (Stream& stream : streams_) stream.poll();
    }
    std::vector<double> shares(streams_.size());
    std::ranges::transform(streams_, shares.begin(),
                           [&](const Stream& stream) { return 8 * stream.delivered / span.count(); });
    return shares;
  }

  PacketNetwork network_{1, 1500};
  PacketNetwork::Link& link_ = network_.links[0];
  std::deque<Stream> streams_;
};

TEST_F(Packets, LightLossIsRepairedWithoutSlowingOrNeedlessRepeats) {
  link_.lost = network_.links[1].lost = 0.01;
  streams_.emplace_back(network_, Deadline{});
  shares(50ms);
  EXPECT_GT(shares(200ms)[0], 0.9);
  EXPECT_LT(link_.frames, 1.04 * streams_[0].delivered / 1408 + streams_[0].delivered / 32768);
}

TEST_F(Packets, AShallowQueueIsSharedAndNotFlooded) {
  link_.longest_queue = 500us;
  for (int i = 0; i < 2; ++i) streams_.emplace_back(network_, Deadline{});
  shares(100ms);
  const std::vector<double> shared = shares(300ms);
  EXPECT_THAT(shared, ::testing::Each(::testing::Gt(0.3)));
  EXPECT_GT(shared[0] + shared[1], 0.85);
  EXPECT_LT(link_.overflowed, 0.07 * link_.frames);
}

TEST_F(Packets, MarksKeepAQueueFromOverflowing) {
  link_.longest_queue = 2ms;
  link_.marking_queue = 500us;
  streams_.emplace_back(network_, Deadline{});
  shares(50ms);
  EXPECT_GT(shares(200ms)[0], 0.9);
  EXPECT_EQ(link_.overflowed, 0U);
}

TEST_F(Packets, ADeepQueueIsKeptShort) {
  link_.nanoseconds_per_byte = 80;
  streams_.emplace_back(network_, Deadline{}, 48);
  shares(1s);
  for (int look = 0; look < 8; ++look) {  // For longer than an acknowledgement's clock takes to wrap.
    EXPECT_GT(shares(600ms)[0], 0.09);
    EXPECT_LT(link_.free_at - network_.now, 15ms);
  }
}

TEST_F(Packets, AQueueThatOnlyAcknowledgementsMeetDoesNotShrinkTheWindow) {
  streams_.emplace_back(network_, Deadline{}, 48);
  shares(50ms);
  network_.links[1].delay += 15ms;
  shares(400ms);
  EXPECT_GT(shares(200ms)[0], 0.6);
}

TEST_F(Packets, NoMoreIsSentThanTheReceiversRingHolds) {
  PacketNetwork small(1, 1500, 80);
  Stream stream(small, {});
  for (int i = 0; i < 200; ++i, small.now += 50us) stream.poll();
  small.links[0].stalled_until = Nanoseconds::max();
  for (int i = 0; i < 10; ++i, small.now += 50us) stream.poll();
  EXPECT_THAT(small.links[0].on_the_way.size(), ::testing::AllOf(::testing::Gt(20U), ::testing::Le(80U)));
}

TEST_F(Packets, APortThatIsFullTakesTheMostUrgentFirstAndTheRestAtTheirFloor) {
  link_.refused = 0.7;
  link_.nanoseconds_per_byte = 0;
  for (const int deadline : {2, 1}) streams_.emplace_back(network_, Deadline{deadline});
  shares(50ms);
  const std::vector<double> shared = shares(1s);
  EXPECT_GT(shared[1], 10 * shared[0]);
  EXPECT_GT(shared[0], 0);
}

TEST_F(Packets, APathThatCarriesNothingIsANamedError) {
  streams_.emplace_back(network_, Deadline{});
  shares(1ms);
  link_.cut_until = Nanoseconds::max();
  EXPECT_THAT(error_of([&] {
                for (int i = 0; i < 400; ++i, network_.now += 200ms) streams_[0].poll();
              }),
              ::testing::HasSubstr("the path takes 1500 bytes"));
}

}  // namespace
}  // namespace echelon::testing
