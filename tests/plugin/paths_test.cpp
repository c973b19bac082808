// Several paths and their failure, through the built library. These change their private network.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>
#include <set>

#include "nccl-plugin/socket/socket.h"
#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int kNewest = driver::kNewestNetVersion;
constexpr std::size_t kCapacity = 600'000;

std::string output_of(const std::string& command) {
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  std::string text(1 << 16, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), pipe.get()));
  return text;
}

std::ptrdiff_t descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                       std::filesystem::directory_iterator());
}

/// Keeps four messages going, each time with other bytes. A receive's buffer is wiped as it completes, and
/// must stay so, which shows any write that comes late.
class Messages {
 public:
  explicit Messages(Link& link) : link_(link) {}

  template <typename Condition>
  void run_until(Condition is_enough) {
    await([&] {
      if (is_enough()) return true;
      try_to_begin();
      return false;
    });
    finish();
  }
  /// Each message has its own limit on time, so that a slow host is not taken for a hang.
  void run(std::size_t messages) {
    for (; messages > 0; --messages) await([&] { return try_to_begin(); });
    finish();
  }
  /// Returns with messages on their way.
  void begin_some() {
    for (std::size_t count = 0; count < parts_.size(); ++count) begin(next_++);
  }

 private:
  struct Part {
    void* send = nullptr;
    void* receive = nullptr;
    std::size_t size = 0;
    std::uint8_t byte = 0;

    bool is_open() const { return send != nullptr || receive != nullptr; }
  };
  static constexpr std::size_t kRoom = kCapacity / 4;

  void poll_all() {
    for (std::size_t index = 0; index < parts_.size(); ++index) poll(index);
  }

  bool try_to_begin() {
    poll_all();
    if (parts_[next_ % parts_.size()].is_open()) return false;
    begin(next_++);
    return true;
  }

  void finish() {
    await([&] {
      poll_all();
      return std::ranges::none_of(parts_, &Part::is_open);
    });
    EXPECT_EQ(std::ranges::count(link_.sink, 0), std::ssize(link_.sink));
  }

  void begin(std::size_t number) {
    const std::size_t index = number % parts_.size();
    Part& part = parts_[index];
    EXPECT_EQ(std::count(&link_.sink[index * kRoom], &link_.sink[index * kRoom] + kRoom, 0), kRoom);
    part.size = number % 5 == 4 ? random_() % 2000 : kRoom - random_() % 50'000;
    part.byte = 1 + number % 255;
    std::fill_n(&link_.source[index * kRoom], part.size, part.byte);
    part.receive = link_.receive({link_.incoming(index * kRoom, kRoom)});
    await([&] {
      poll(index);
      return (part.send = link_.try_send(link_.outgoing(index * kRoom, part.size))) != nullptr;
    });
  }

  void poll(std::size_t index) {
    Part& part = parts_[index];
    if (part.send != nullptr && link_.from.test(part.send, nullptr)) {
      part.send = nullptr;
      std::fill_n(&link_.source[index * kRoom], part.size, 0);
    }
    int size = 0;
    if (part.receive == nullptr || !link_.to.test(part.receive, &size)) return;
    part.receive = nullptr;
    std::uint8_t* sink = &link_.sink[index * kRoom];
    EXPECT_EQ(size, part.size);
    EXPECT_EQ(std::count(sink, sink + part.size, part.byte), part.size);
    std::fill_n(sink, part.size, 0);
  }

  Link& link_;
  std::mt19937 random_{1};
  std::array<Part, 4> parts_;
  std::size_t next_ = 0;
};

class PrivatePaths : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(std::getenv("TEST_TRANSPORT"), nullptr) << "this changes the network: ./dev test -k conforms";
  }

  /// The sender's queue pairs, or its sockets of every kind.
  static int paths() {
    return std::stoi(output_of(on_rdma() ? "rdma resource show qp link rxe0/1 | grep -c 'type RC'"
                                         : "echo $(($(ss -Htn state established | wc -l) / 2 - 1))"));
  }

  /// Drops the packets of every flow that exists now, in one direction or both, and lets new ones pass.
  static Change silence_the_flows(bool forwards, bool back) {
    if (!on_rdma()) {
      // The accepting end's ports are those that several sockets share, or that are listened on.
      const std::string ports =
          "$(ss -Htn state established | awk '{sub(/.*:/, \"\", $3); print $3}' | sort | "
          "uniq -u | grep -vxF \"$(ss -Hltn | awk '{sub(/.*:/, \"\", $4); print $4}')\" | paste -sd,)";
      return {"p=" + ports +
                  "; nft \"add table ip cut; add chain ip cut in { type filter hook input priority 0; };" +
                  (forwards ? "add rule ip cut in tcp sport { $p } drop;" : "") +
                  (back ? "add rule ip cut in tcp dport { $p } drop;" : "") + "\"",
              "nft delete table ip cut"};
    }
    // A RoCE packet names its queue pair 5 bytes after the UDP header.
    std::string apply = "true", undo = "true";
    for (const int side : {0, 1}) {
      if (!(side == 1 ? forwards : back)) continue;
      apply += fmt::format(
          " && tc qdisc add dev p{0} root handle 1: prio && tc qdisc add dev p{0} parent 1:3 pfifo limit 0 "
          "&& "
          "for n in $(rdma resource show qp link rxe{0}/1 | awk '/type RC/ {{print $4}}'); do tc filter add "
          "dev "
          "p{0} parent 1: protocol ip u32 match u32 $(printf 0x%x $n) 0xffffff at 32 flowid 1:3 || exit; "
          "done",
          side);
      undo += fmt::format(" && tc qdisc del dev p{} root", side);
    }
    return {apply, undo};
  }

  const Log log_;
};

TEST_F(PrivatePaths, AsManyAsAskedForCarryTheRightBytesAndLeaveNothingBehind) {
  Host a(Variables{{"ECHELON_PATHS", "4"}}), b({}, kNewest, 1);
  const std::ptrdiff_t before = descriptors();
  {
    Link link(a, b, kCapacity);
    Messages stream(link);
    link.sink.assign(kCapacity, 0);
    stream.run_until([] { return paths() == 4; });
    stream.run(60);
    await([] { return paths() == 4; });  // After a pause of the host's, there are spares for a while.
  }
  EXPECT_EQ(descriptors(), before);
  EXPECT_THAT(log_.lines_with("Going on over another"), IsEmpty());
}

TEST_F(PrivatePaths, FairAloneKeepsOneAsNcclDoes) {
  Host a(Variables{{"ECHELON_POLICY", "fair"}}), b({{"ECHELON_PATHS", "4"}}, kNewest, 1);
  Link link(a, b, kCapacity);
  Messages(link).run(100);
  EXPECT_EQ(paths(), 1);
}

TEST_F(PrivatePaths, SilentOnesAreReplacedWhicheverWayTheyFail) {
  // On loopback, only a given number of paths switches TCP's failover on.
  for (const char* wanted : {on_rdma() ? "auto" : "2", "4"}) {
    Host a(Variables{{"ECHELON_PATHS", wanted}}), b({}, kNewest, 1);
    Link link(a, b, kCapacity);
    Messages stream(link);
    stream.run(40);
    for (const auto& [forwards, back] : {std::pair{true, true}, {true, false}, {false, true}}) {
      const std::size_t reports = log_.lines_with("Going on over another").size();
      stream.begin_some();
      const Change silence = silence_the_flows(forwards, back);
      stream.run(80);
      stream.run_until([&] { return log_.lines_with("Going on over another").size() > reports; });
    }
    stream.run(40);
  }
}

/// An aborted job does this. The watchdog's thread must not go on sending from the buffer.
TEST_F(PrivatePaths, DeregisteringABufferThatIsBeingSentEndsItsConnection) {
  Host a(Variables{{"ECHELON_PATHS", "2"}}), b({}, kNewest, 1);
  Link link(a, b, 32 << 20);
  link.transfer(1);
  Message message = link.outgoing(0, 32 << 20);
  message.memory = a.net().register_memory(link.sender, message.data, message.size);
  link.receive({link.incoming(0, 32 << 20)});
  void* send = link.send(message);
  a.net().deregister_memory(link.sender, message.memory);
  EXPECT_THAT(error_of([&] { link.finish({send}, nullptr); }),
              HasSubstr("deregistered while it was being sent"));
}

using VerbsPaths = PrivatePaths;

TEST_F(VerbsPaths, AFusedDeviceGoesOnWithoutOnePortAndTakesItBack) {
  Host a(Variables{{"NCCL_IB_HCA", "=rxe0,rxe2"}}), b(Variables{{"NCCL_IB_HCA", "=rxe1,rxe3"}});
  Link link(a, b, kCapacity, a.net().fuse({0, 1}).value(), b.net().fuse({0, 1}).value());
  Messages stream(link);
  stream.run(10);
  for (const std::string port : {"0", "3"}) {
    const std::size_t returns = log_.lines_with("is back on").size();
    stream.begin_some();
    {
      const Change down("ip link set p" + port + " down", "ip link set p" + port + " up");
      stream.run(40);
    }
    stream.run_until([&] { return log_.lines_with("is back on").size() > returns; });
  }
  EXPECT_THAT(log_.lines_with("Going on over another"), ::testing::Contains(HasSubstr("on rxe0")));
  EXPECT_THAT(log_.lines_with("Going on over another"), ::testing::Contains(HasSubstr("on rxe2")));
}

}  // namespace
}  // namespace echelon::testing
