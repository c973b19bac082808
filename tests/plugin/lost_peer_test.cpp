// Peers that end, freeze or are cut off while nobody calls the plugin.

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Variables impatient(const char* timeout = "2s") {
  return {{"ECHELON_PEER_TIMEOUT", timeout}, {"ECHELON_POLICY", "fair"}};
}

void publish(const std::filesystem::path& file, const driver::Handle& handle) {
  std::ofstream(file.string() + ".new").write(reinterpret_cast<const char*>(handle.data()), sizeof handle);
  std::filesystem::rename(file.string() + ".new", file);
}

/// A connection each way with the other process that uses the folder.
struct Pair {
  Pair(Host& host, const std::filesystem::path& own, const std::filesystem::path& theirs) : net(host.net()) {
    driver::Handle handle;
    void* listener = net.listen(0, handle);
    publish(own, handle);
    await([&] { return std::filesystem::exists(theirs); });
    std::ifstream(theirs).read(reinterpret_cast<char*>(handle.data()), sizeof handle);
    await([&] {
      if (sender == nullptr) sender = net.connect(0, handle);
      if (receiver == nullptr) receiver = net.accept(listener);
      return sender != nullptr && receiver != nullptr;
    });
    net.close_listener(listener);
  }
  ~Pair() {
    net.close_sender(sender);
    net.close_receiver(receiver);
  }

  driver::Net& net;
  void* sender = nullptr;
  void* receiver = nullptr;
};

/// Not a test: this program starts itself again to be the peer, as DPDK cannot be used after a fork.
TEST(LostPeer, DISABLED_PlaysThePeer) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::filesystem::path folder = std::getenv("TEST_FOLDER");
  Host host({{"ECHELON_POLICY", "fair"}}, driver::kNewestNetVersion, 1);
  const Pair pair(host, folder / "peer", folder / "test");
  publish(folder / "connected", {});
  pause();
}

void expect_both_lost(Pair& pair) {
  const auto expect_lost = [](auto call) {
    try {
      await(call);
      ADD_FAILURE() << "a request finished";
    } catch (const PluginError& error) {
      EXPECT_EQ(error.result(), abi::Result::remote_error);
      EXPECT_THAT(error.what(), AllOf(HasSubstr("peer 1"), HasSubstr("is lost")));
    }
  };
  expect_lost([&] { return pair.net.send(pair.sender, {}, nullptr) != nullptr; });
  void* receive = nullptr;
  expect_lost([&] {
    if (receive == nullptr) receive = pair.net.receive(pair.receiver, std::array{Message{}}, nullptr);
    return receive != nullptr && pair.net.test(receive, nullptr);
  });
}

void await_warnings(const Log& log, const std::string& text, std::size_t count = 1) {
  await([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return log.lines_with(text).size() >= count;
  });
}

pid_t spawn(const char* filter, const TemporaryFolder& folder) {
  const ScopedEnvironment environment(
      Variables{{"TEST_FOLDER", folder / ""}, {"GTEST_TOTAL_SHARDS", "1"}, {"GTEST_SHARD_INDEX", "0"}});
  std::array<const char*, 4> arguments{"peer", "--gtest_also_run_disabled_tests", filter};
  pid_t peer = 0;
  if (posix_spawn(&peer, "/proc/self/exe", nullptr, nullptr, const_cast<char**>(arguments.data()), environ) !=
      0)
    throw std::runtime_error("the peer could not be started");
  return peer;
}

void lose_the_peer_by(int signal, const std::string& cause) {
  const TemporaryFolder folder;
  const pid_t peer = spawn("--gtest_filter=*PlaysThePeer", folder);
  const Log log;
  // A killed process falls silent at once, but may take seconds to close its sockets.
  Host host(impatient(signal == SIGKILL ? "10s" : "2s"));
  Pair pair(host, folder / "test", folder / "peer");
  await([&] { return std::filesystem::exists(folder / "connected"); });
  kill(peer, signal);
  await_warnings(log, cause);
  expect_both_lost(pair);
  kill(peer, SIGKILL);
  waitpid(peer, nullptr, 0);
}

TEST(LostPeer, AKilledOneIsReportedWhileIdle) { lose_the_peer_by(SIGKILL, "its process ended"); }

TEST(LostPeer, AFrozenOneIsReportedWhileIdle) { lose_the_peer_by(SIGSTOP, "silent for 2 s"); }

TEST(LostPeer, AnIdleOneIsNotLostWhateverItsOwnTimeout) {
  const Log log;
  Host a(impatient()), patient({{"ECHELON_POLICY", "fair"}}, driver::kNewestNetVersion, 1);
  Link there(a, patient), back(patient, a);
  Link(a, patient).transfer(1);  // An orderly close is no loss either.
  std::this_thread::sleep_for(std::chrono::seconds(3));
  EXPECT_EQ(there.transfer(1000) + back.transfer(1000), 2000);
  EXPECT_THAT(log.lines_with("is lost"), ::testing::IsEmpty());
}

/// More than the sockets' buffers take. An emulated NIC is so slow with as much that its path looks silent.
std::size_t late_bytes() { return on_rdma() ? 64 << 10 : 16 << 20; }
std::uint8_t late_byte(std::size_t place) { return place % 251 + 1; }

/// Grouped with the late bytes in one receive. Once it can be sent, so can they, with no help from the peer.
const Message kEmpty{.tag = 1};

/// With these, an RDMA operation that goes unanswered fails in half a second.
Variables few_retries() { return {{"NCCL_IB_TIMEOUT", "14"}, {"NCCL_IB_RETRY_CNT", "6"}}; }

TEST(LostPeer, DISABLED_PlaysTheReceiver) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::filesystem::path folder = std::getenv("TEST_FOLDER");
  Host host(few_retries(), driver::kNewestNetVersion, 1);
  const Pair pair(host, folder / "peer", folder / "test");
  std::vector<std::uint8_t> sink(late_bytes());
  void* memory = pair.net.register_memory(pair.receiver, sink.data(), late_bytes());
  const std::array messages{Message{sink.data(), late_bytes(), memory}, kEmpty};
  void* receive = pair.net.receive(pair.receiver, messages, nullptr);

  while (!pair.net.test(receive, nullptr)) {
    publish(folder / "connected", {});
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  for (std::size_t place = 0; place < late_bytes(); ++place) ASSERT_EQ(sink[place], late_byte(place));
  pair.net.deregister_memory(pair.receiver, memory);
}

/// On RDMA the idle link is cut for that time too. Elsewhere a send is under way.
TEST(Patience, ARankThatIsStoppedFor75SecondsCarriesOn) {
  const TemporaryFolder folder;
  const pid_t peer = spawn("--gtest_filter=*PlaysTheReceiver", folder);
  const Log log;
  Host host(few_retries());
  const Pair pair(host, folder / "test", folder / "peer");
  std::vector<std::uint8_t> source(late_bytes());
  for (std::size_t place = 0; place < late_bytes(); ++place) source[place] = late_byte(place);
  const Message message{source.data(), late_bytes(),
                        pair.net.register_memory(pair.sender, source.data(), late_bytes())};
  await([&] { return std::filesystem::exists(folder / "connected"); });
  const auto start_sending = [&](const Message& outgoing) {
    void* request = nullptr;
    await([&] { return (request = pair.net.send(pair.sender, outgoing, nullptr)) != nullptr; });
    return request;
  };

  void* empty_send = start_sending(kEmpty);
  void* send = nullptr;
  {
    std::optional<Change> cut;
    if (on_rdma()) {
      std::this_thread::sleep_for(std::chrono::seconds(3));  // Until the credit has been acknowledged.
      cut.emplace("ip link set p1 nomaster", "ip link set p1 master br0");
      std::this_thread::sleep_for(
          std::chrono::seconds(10));  // Both ends run, and would have sent a sign of life.
    }
    kill(peer, SIGSTOP);
    waitpid(peer, nullptr, WUNTRACED);  // A peer that still ran could take all the bytes.
    if (!on_rdma()) send = start_sending(message);
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(75);
    while (std::chrono::steady_clock::now() < end || log.lines_with("has been silent").empty()) {
      ASSERT_LT(std::chrono::steady_clock::now(), end + std::chrono::minutes(2));
      if (send != nullptr) ASSERT_FALSE(pair.net.test(send, nullptr));
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  kill(peer, SIGCONT);
  if (on_rdma()) send = start_sending(message);
  await([&] { return pair.net.test(empty_send, nullptr); });

  await([&] { return pair.net.test(send, nullptr); });
  int status = -1;
  waitpid(peer, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(log.lines_with("has been silent"), ::testing::ElementsAre(HasSubstr("peer 1")));
  pair.net.deregister_memory(pair.sender, message.memory);
}

TEST(InAPrivateNetwork, ACutIsReportedAtBothEndsWhileIdle) {
  ASSERT_NE(std::getenv("TEST_TRANSPORT"), nullptr) << "this changes the network: ./dev test -k conforms";
  const Log log;
  Host a(impatient()), b(impatient(), driver::kNewestNetVersion, 1);
  Link link(a, b);
  link.transfer(1);
  const auto cut = on_rdma()               ? Change("ip link set p1 nomaster", "ip link set p1 master br0")
                   : transport() == "dpdk" ? Change("ip link set switch down", "ip link set switch up")
                                           : Change("ip link set lo down", "ip link set lo up");
  await_warnings(log, "is lost", 2);
  EXPECT_THAT(error_of([&] { link.send(link.outgoing(0, 1)); }), HasSubstr("is lost"));
  EXPECT_THAT(error_of([&] { link.finish({}, link.receive({link.incoming(0, 1)})); }), HasSubstr("is lost"));
}

}  // namespace
}  // namespace echelon::testing
