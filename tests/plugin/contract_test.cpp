// What NCCL expects of any net plugin, through every version of the interface.

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Contract : public ::testing::TestWithParam<int> {
 protected:
  Host a_{{}, GetParam(), 0};
  Host b_{{}, GetParam(), 1};
};

TEST_P(Contract, CarriesEverySizeAndReportsIt) {
  // From 2^22 - 1 bytes on, verbs sends the size apart from the message.
  Link link(a_, b_, 9 << 20);
  for (const int size : {0, 1, 127, 4096, 65537, (1 << 22) - 2, (1 << 22) - 1, 9 << 20}) {
    EXPECT_EQ(link.transfer(size), size);
    EXPECT_TRUE(link.arrived(0, size)) << size;
  }
}

TEST_P(Contract, DeclinesASendUntilItsReceiveIsPosted) {
  Link link(a_, b_);
  EXPECT_EQ(link.try_send(link.outgoing(0, 10)), nullptr);
  void* receive = link.receive({link.incoming(0, 1000)});
  EXPECT_THAT(link.finish({link.send(link.outgoing(0, 10))}, receive), ElementsAre(10));
  EXPECT_TRUE(link.arrived(0, 10));
  EXPECT_EQ(link.sink[10], 0);
}

TEST_P(Contract, TagsChooseWithinTheOldestMultiReceive) {
  Link link(a_, b_);
  void* first =
      link.receive({link.incoming(0, 100, 7), link.incoming(100, 100, 3), link.incoming(200, 100, 5)});
  void* second = link.receive({link.incoming(300, 100, 3)});
  std::vector<void*> sends{link.send(link.outgoing(100, 20, 3))};
  EXPECT_EQ(link.try_send(link.outgoing(300, 40, 3)), nullptr);
  sends.push_back(link.send(link.outgoing(200, 0, 5)));
  EXPECT_FALSE(b_.net().test(first, nullptr));
  sends.push_back(link.send(link.outgoing(0, 100, 7)));
  EXPECT_THAT(link.finish(sends, first, 3), ElementsAre(100, 20, 0));
  EXPECT_THAT(link.finish({link.send(link.outgoing(300, 40, 3))}, second), ElementsAre(40));
  EXPECT_TRUE(link.arrived(0, 120) && link.arrived(300, 40));
}

TEST_P(Contract, HoldsThirtyTwoFullMultiReceivesAtOnce) {
  constexpr int kPiece = 64;
  const int group = b_.net().properties(0).most_grouped_receives;
  Link link(a_, b_);
  std::vector<void*> receives, sends;
  for (int first = 0; first < 32 * group; first += group) {
    std::vector<Message> buffers(group);
    for (int tag = 0; tag < group; ++tag) buffers[tag] = link.incoming((first + tag) * kPiece, kPiece, tag);
    receives.push_back(link.receive(buffers));
  }
  sends.reserve(32 * group);
  for (int i = 0; i < 32 * group; ++i)
    sends.push_back(link.send(link.outgoing(i * kPiece, kPiece, i % group)));
  link.finish(sends, receives.back(), group);
  receives.pop_back();
  for (void* receive : receives) link.finish({}, receive, group);
  EXPECT_TRUE(link.arrived(0, 32 * group * kPiece));
}

TEST_P(Contract, ZeroBytesNeedNoValidAddress) {
  Link link(a_, b_);
  for (void* address : {static_cast<void*>(nullptr), reinterpret_cast<void*>(8)}) {
    Message out = link.outgoing(0, 0), in = link.incoming(0, 0);
    out.data = in.data = address;
    for (int unregistered = 0; unregistered < 2; ++unregistered, out.memory = in.memory = nullptr) {
      void* receive = link.receive({in});
      EXPECT_THAT(link.finish({link.send(out)}, receive), ElementsAre(0));
    }
  }
}

TEST_P(Contract, AnOversizedSendIsAnErrorAtBothEnds) {
  Link link(a_, b_);
  void* receive = link.receive({link.incoming(0, 1000)});
  EXPECT_THAT(error_of([&] { link.send(link.outgoing(0, 1001)); }),
              AllOf(HasSubstr(on_a_vendor() ? "isend failed"
                                            : "oversized send: 1001 bytes for a receive of 1000 bytes"),
                    HasSubstr("peer 1")));
  if (on_a_vendor()) link.close_sender();  // It cannot be told to give up.
  EXPECT_THAT(error_of([&] { link.finish({}, receive); }), HasSubstr("is lost"));
  EXPECT_EQ(std::count(link.sink.begin(), link.sink.begin() + 2000, 0), 2000);
}

TEST_P(Contract, HostMemoryNeedsNoFlush) {
  Link link(a_, b_);
  link.transfer(100);
  EXPECT_EQ(link.to.flush(link.receiver, std::array{link.incoming(0, 100)}), nullptr);
}

TEST_P(Contract, ADeclinedReceiveLeavesNoPresetRequestBehind) {
  Link link(a_, b_);
  const auto& table = b_.library().table<abi::NetTable<8>>("ncclNetPlugin_v", 8);
  Message in = link.incoming(0, 1);
  int size = 1, open = 0;
  for (void* request = &open; request != nullptr && open < 100; ++open) {
    request = reinterpret_cast<void*>(1);  // As NCCL does for LL.
    ASSERT_EQ(table.receive(link.receiver, 1, &in.data, &size, &in.tag, &in.memory, &request),
              abi::Result::success);
    ASSERT_NE(request, reinterpret_cast<void*>(1));
  }
  EXPECT_GT(open, 32);
}

TEST_P(Contract, OneThreadCanConnectToItself) {
  Link link(a_, a_);
  EXPECT_EQ(link.transfer(5000), 5000);
  EXPECT_TRUE(link.arrived(0, 5000));
}

INSTANTIATE_TEST_SUITE_P(Net, Contract, ::testing::Range(8, 13), ::testing::PrintToStringParamName());

/// Random messages under random operations, with a window of them open.
void exchange_randomly(Link& link, Profiler& communicator, unsigned seed) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  std::mt19937 random(seed);
  constexpr std::size_t kWindow = 4, kPiece = 1 << 18;
  for (int round = 0; round < (on_rdma() ? 4 : 40); ++round) {
    std::fill(link.sink.begin(), link.sink.end(), 0);
    std::vector<void*> sends, receives;
    std::vector<int> sizes;
    auto finish_the_next = [&, next = std::size_t{0}]() mutable {
      if (next == sends.size()) return false;
      EXPECT_THAT(link.finish({sends[next]}, receives[next]), ElementsAre(sizes[next]));
      EXPECT_TRUE(link.arrived(next * kPiece, sizes[next]));
      return ++next > 0;
    };
    for (std::size_t i = 0; i < kWindow; ++i) {
      const Announced operation(communicator, std::array{Operation::send, Operation::allgather,
                                                         Operation::allreduce}[random() % 3]);
      sizes.push_back(static_cast<int>(random() % kPiece >> random() % 4 * 5));
      receives.push_back(link.receive({link.incoming(i * kPiece, kPiece)}));
      void* send = nullptr;
      await([&] {
        send = link.try_send(link.outgoing(i * kPiece, sizes[i]), &operation);
        // A vendor's send is held by declining it, and as under NCCL the earlier ones must then be polled.
        if (send == nullptr && on_a_vendor()) finish_the_next();
        return send != nullptr;
      });
      sends.push_back(send);
    }
    while (finish_the_next()) {
    }
  }
}

TEST(Traffic, UnorderedSendsLoseNoByte) {
  Host a, b({}, driver::kNewestNetVersion, 1);
  Link link(a, b);
  exchange_randomly(link, *a.communicator(), 9);
}

TEST(EagerSends, EndBeforeTheirReceivesAndOutliveTheirSender) {
  constexpr int kSends = 8, kPiece = 1000, kRounds = 20;  // The slots go round.
  Host a, b;
  Link link(a, b);
  link.transfer(0);
  for (int round = 1; round <= kRounds; ++round) {
    std::ranges::fill(link.sink, 0);
    for (int i = 0; i < kSends; ++i) link.finish({link.send(link.outgoing(i * kPiece, kPiece - i))}, nullptr);
    if (round == kRounds) link.close_sender();
    for (int i = 0; i < kSends; ++i) {
      EXPECT_THAT(link.finish({}, link.receive({link.incoming(i * kPiece, kPiece)})),
                  ElementsAre(kPiece - i));
      EXPECT_TRUE(link.arrived(i * kPiece, kPiece - i));
    }
  }
}

TEST(EagerSends, AnOversizedOneIsAnErrorAtBothEnds) {
  Host a, b;
  Link link(a, b);
  link.transfer(0);
  link.send(link.outgoing(0, 1001));
  void* receive = link.receive({link.incoming(0, 1000)});
  EXPECT_THAT(error_of([&] { link.finish({}, receive); }), HasSubstr("oversized send: 1001 bytes"));
  EXPECT_THAT(error_of([&] { await([&] { return link.try_send(link.outgoing(0, 1)), false; }); }),
              HasSubstr("oversized send: 1001 bytes"));
  EXPECT_EQ(link.sink[0], 0);
}

TEST(Traffic, ThreadsThatShareAGateAndClassesLoseNoByte) {
  const Variables classes{{"ECHELON_POLICY", "static"}, {"ECHELON_DSCP", "46,26,0"}};
  Host a(classes), b({}, driver::kNewestNetVersion, 1);
  std::deque<std::jthread> threads;
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      Link link(a, b);
      exchange_randomly(link, *a.communicator(), seed);
    });
  }
}

}  // namespace
}  // namespace echelon::testing
