// Making connections, and losing them.

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <utility>

#include "nccl-plugin/connection/handshake.h"
#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using plugin::bytes_of;
using plugin::Socket;
using ::testing::AllOf;
using ::testing::HasSubstr;

class Connection : public ::testing::Test {
 protected:
  plugin::Handle decoded() const { return std::bit_cast<plugin::Handle>(handle_); }

  /// A raw connection to the listener, which has been sent `bytes`.
  Socket call(std::span<const std::byte> bytes) const {
    const plugin::Handle handle = decoded();
    Socket socket = Socket::connect(
        plugin::Address::from({handle.address.data(), handle.identity.address_size}, handle.port));
    std::size_t done = 0;
    await([&] { return socket.write_rest(bytes, done); });
    return socket;
  }

  std::string connect_error(Host& host) {
    return error_of([&] { await([&] { return host.net().connect(0, handle_) != nullptr; }); });
  }

  std::string accept_error() {
    return error_of([&] { await([&] { return b_.net().accept(listener_) != nullptr; }); });
  }

  void connect_and_transfer() {
    Link link(a_, b_, 4096, handle_, std::exchange(listener_, nullptr));
    EXPECT_EQ(link.transfer(4096), 4096);
    EXPECT_TRUE(link.arrived(0, 4096));
  }

  void TearDown() override { b_.net().close_listener(listener_); }

  Host a_;
  Host b_{{}, driver::kNewestNetVersion, 1};
  driver::Handle handle_{};
  void* listener_ = b_.net().listen(0, handle_);
};

TEST_F(Connection, AnotherPluginsHandleIsANamedError) {
  const plugin::Address address = plugin::Address::from(std::array<std::uint8_t, 4>{127, 0, 0, 1}, 9);
  handle_ = {};
  std::memcpy(handle_.data(), address.native(), address.native_size());
  EXPECT_THAT(connect_error(a_), HasSubstr("the peer is not using Echelon"));
}

TEST_F(Connection, TheConnectingEndNamesAWireVersionMismatch) {
  plugin::Handle newer = decoded();
  newer.identity.wire_version = 99;
  handle_ = std::bit_cast<driver::Handle>(newer);
  EXPECT_THAT(connect_error(a_), AllOf(HasSubstr("wire version mismatch"), HasSubstr("version 99")));
}

TEST_F(Connection, TheListeningEndNamesAWireVersionMismatch) {
  plugin::Greeting greeting{decoded().identity, 0, 1};
  greeting.identity.wire_version = 99;
  const Socket caller = call(bytes_of(greeting));
  EXPECT_THAT(accept_error(), AllOf(HasSubstr("wire version mismatch"), HasSubstr("version 99")));
}

TEST_F(Connection, AListenerThatNobodyCallsTimesOut) {
  Host impatient({{"ECHELON_CONNECT_TIMEOUT", "50ms"}, {"ECHELON_POLICY", "fair"}});
  void* listener = impatient.net().listen(0, handle_);
  EXPECT_THAT(error_of([&] { await([&] { return impatient.net().accept(listener) != nullptr; }); }),
              HasSubstr("no peer connected within 50 ms"));
  impatient.net().close_listener(listener);
}

TEST_F(Connection, ARefusedCallIsRepeatedUntilThePeerTimeout) {
  Host patient({{"ECHELON_PEER_TIMEOUT", "2s"}, {"ECHELON_POLICY", "fair"}});
  // Nothing listens on a caller's own port, and no other process can be given it.
  const Socket caller = call({});
  plugin::Handle handle = decoded();
  handle.port = caller.local_address().port();
  handle_ = std::bit_cast<driver::Handle>(handle);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(patient.net().connect(0, handle_), nullptr);
  EXPECT_THAT(connect_error(patient), HasSubstr("Connection refused"));
}

TEST_F(Connection, FinalizeDropsAConnectThatWasGivenUp) {
  const auto descriptors = entries_in("/proc/self/fd");
  auto aborted = driver::Net::open(a_.library(), driver::kNewestNetVersion);
  ASSERT_EQ(aborted->connect(0, handle_), nullptr);
  aborted.reset();
  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
}

TEST_F(Connection, StrayCallersDoNotKeepThePeerOut) {
  const std::string http = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
  plugin::Greeting wrong_token{decoded().identity, 0, 1};
  wrong_token.identity.token[13] ^= 1;
  std::vector<Socket> strays;
  strays.push_back(call(std::as_bytes(std::span(http))));
  strays.push_back(call(bytes_of(wrong_token)));
  call(bytes_of(wrong_token).first(3));
  for (int silent = 0; silent < 100; ++silent) strays.push_back(call({}));
  EXPECT_EQ(b_.net().accept(listener_), nullptr);
  connect_and_transfer();
}

TEST_F(Connection, ManyHalfMadeOnesInterleaveWithTraffic) {
  struct Half {
    driver::Handle handle{};
    void* listener = nullptr;
    void* sender = nullptr;
    void* receiver = nullptr;
  };
  Link busy(a_, b_);
  std::deque<Half> halves(16);
  for (Half& half : halves) half.listener = b_.net().listen(0, half.handle);
  std::size_t turn = 0;
  await([&] {
    Half& connecting = halves[++turn * 7 % halves.size()];
    Half& accepting = halves[turn * 3 % halves.size()];
    if (connecting.sender == nullptr) connecting.sender = a_.net().connect(0, connecting.handle);
    EXPECT_EQ(busy.transfer(100), 100);
    if (accepting.receiver == nullptr) accepting.receiver = b_.net().accept(accepting.listener);
    return std::all_of(halves.begin(), halves.end(),
                       [](const Half& h) { return h.sender != nullptr && h.receiver != nullptr; });
  });
  for (Half& half : halves) {
    void* receive = b_.net().receive(half.receiver, std::array{Message{}}, nullptr);
    void* send = nullptr;
    await([&] { return (send = a_.net().send(half.sender, {}, nullptr)) != nullptr; });
    EXPECT_EQ(busy.finish({send}, receive)[0], 0);
    a_.net().close_sender(half.sender);
    b_.net().close_receiver(half.receiver);
    b_.net().close_listener(half.listener);
  }
}

TEST_F(Connection, AFurtherOneToTheSameProcessTakesOneDescriptorAtEachEnd) {
  if (transport().starts_with("plugin")) return;  // The vendor has its own too.
  const auto descriptors = [] { return entries_in("/proc/self/fd"); };
  const Link there(a_, b_), back(b_, a_);
  const auto before = descriptors();
  std::deque<Link> links;
  for (int count = 0; count < 4; ++count) {
    EXPECT_EQ(links.emplace_back(a_, b_).transfer(100), 100);
    EXPECT_EQ(links.emplace_back(b_, a_).transfer(100), 100);
  }
  EXPECT_EQ(descriptors(), before + 2 * links.size());
}

TEST_F(Connection, ThoseToOneProcessEndApart) {
  Link lasting(a_, b_);
  for (int round = 0; round < 3; ++round) {
    Link brief(round == 1 ? b_ : a_, round == 1 ? a_ : b_);
    brief.close_receiver();
    EXPECT_THAT(error_of([&] { brief.send(brief.outgoing(0, 1)); }), HasSubstr("is lost"));
    // Enough for what is kept of the credits to be forgotten several times.
    for (int count = 0; count < (on_rdma() ? 10 : 1000); ++count) ASSERT_EQ(lasting.transfer(10), 10);
  }
}

TEST_F(Connection, ASenderLearnsThatItsReceiverIsGone) {
  Link waiting(a_, b_);
  waiting.close_receiver();
  EXPECT_THAT(error_of([&] { waiting.send(waiting.outgoing(0, 1)); }), HasSubstr("is lost"));

  await([&] {
    Link sending(a_, b_, 32 << 20);
    sending.receive({sending.incoming(0, 32 << 20)});
    void* send = sending.send(sending.outgoing(0, 32 << 20));
    sending.close_receiver();
    // RDMA and DPDK go on by themselves, and may have finished if this thread was held up.
    if (sending.sink.back() != 0) return false;
    EXPECT_THAT(error_of([&] { sending.finish({send}, nullptr); }), HasSubstr("is lost"));
    return true;
  });
}

TEST_F(Connection, WhatWasSentBeforeACloseStillArrives) {
  Host classes({{"ECHELON_DSCP", "46,0"}, {"ECHELON_POLICY", "fair"}});
  Link link(classes, b_);
  void* receive = link.receive({link.incoming(0, 20'000)});
  link.finish({link.send(link.outgoing(0, 20'000))}, nullptr);
  link.close_sender();
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));  // The watchdog has seen the close.
  EXPECT_EQ(link.finish({}, receive)[0], 20'000);
  EXPECT_TRUE(link.arrived(0, 20'000));
}

TEST_F(Connection, AForkDuringATransferHarmsNeitherSide) {
  constexpr std::size_t kSize = 16 << 20;
  Link link(a_, b_, kSize);
  void* receive = link.receive({link.incoming(0, kSize)});
  void* send = link.send(link.outgoing(0, kSize));
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) std::exit(link.source[251] == 1 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  link.finish({send}, receive);
  EXPECT_TRUE(link.arrived(0, kSize));
  link.source[0] = 77;
  link.transfer(kSize);
  EXPECT_EQ(link.sink[0], 77);
}

TEST(Descriptors, RunningOutIsShownWithTheLimitAndItsRemedy) {
  Host host;
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit few{3, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  driver::Handle handle;
  const std::string error = error_of([&] { host.net().listen(0, handle); });
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_THAT(error, ::testing::HasSubstr("The limit on descriptors is 3; raise it with 'ulimit -n'"));
}

}  // namespace
}  // namespace echelon::testing
