// The core and the packet protocol on a faulty wire. TEST_SCHEDULES says how many seeds to run, and
// TEST_FIRST_SEED from which.

#include <gmock/gmock.h>

#include <list>

#include "nccl-plugin/connection/receiver.h"
#include "nccl-plugin/connection/sender.h"
#include "tests/support/environment.h"
#include "tests/support/packet_network.h"

namespace echelon::testing {
namespace {

using namespace std::chrono_literals;
using plugin::Request;

/// A connection with random work. Buffers are freed as their requests end, so that a sanitizer sees a late
/// use.
class Exchange {
 public:
  Exchange(PacketNetwork& network, Gate& nic, plugin::Tagger& tagger, const plugin::Settings& settings)
      : random_(network.random) {
    auto [out, in] = network.connect(settings.dscp);
    sender_.emplace(std::move(out), nic, tagger, settings);
    receiver_.emplace(std::move(in), nic, tagger);
    const bool is_many_small = random_() % 4 == 0;
    for (unsigned count = 1 + random_() % (is_many_small ? 150 : 12); count-- > 0;) {
      Group& group = unposted_.emplace_back();
      for (int tag = random_() % 4 == 0 ? 1 + random_() % 8 : 1; tag-- > 0;) {
        std::vector<std::byte> data(random_() % 100'000 >> (is_many_small ? 8 : random_() % 5 * 4));
        std::ranges::generate(data,
                              [byte = random_()]() mutable { return static_cast<std::byte>(++byte % 251); });
        group.sinks.emplace_back(data.size() + random_() % 3);
        group.expected.push_back(data);
        unsent_.push_back({std::move(data), tag});
      }
    }
  }

  bool is_sending() const { return !unsent_.empty() || !sent_.empty(); }
  bool is_receiving() const { return !unposted_.empty() || !posted_.empty(); }
  void close_the_receiver() { receiver_.reset(); }
  bool has_open_sends() const { return !sent_.empty(); }

  void drive_sender(const std::vector<plugin::EventHandle>& parts) {
    std::erase_if(sent_, [&](Outgoing& send) { return sender_->test(*send.request, nullptr); });
    for (; !unsent_.empty(); sent_.splice(sent_.end(), unsent_, unsent_.begin())) {
      auto& [data, tag, request] = unsent_.front();
      plugin::Tagger::about_to_send(plugin::Tagger::proxy_step(parts[random_() % parts.size()]));
      if ((request = sender_->send({data.data(), data.size(), tag}, nullptr)) == nullptr) return;
    }
  }

  void drive_receiver() {
    std::erase_if(posted_, [&](Group& group) {
      std::array<int, plugin::kMostGroupedReceives> sizes{};
      if (!receiver_->test(*group.request, sizes.data())) return false;
      for (std::size_t i = 0; i < group.sinks.size(); ++i) {
        EXPECT_EQ(sizes[i], group.expected[i].size());
        group.expected[i].resize(group.sinks[i].size());
        EXPECT_TRUE(group.sinks[i] == group.expected[i]);
      }
      return true;
    });
    for (; !unposted_.empty(); posted_.splice(posted_.end(), unposted_, unposted_.begin())) {
      Group& group = unposted_.front();
      std::vector<plugin::Buffer> buffers(group.sinks.size());
      for (int i = 0; i < std::ssize(buffers); ++i)
        buffers[i] = {group.sinks[i].data(), group.sinks[i].size(), static_cast<int>(buffers.size()) - 1 - i};
      if ((group.request = receiver_->receive(buffers, nullptr)) == nullptr) return;
    }
  }

 private:
  struct Outgoing {
    std::vector<std::byte> data;
    int tag;
    Request* request = nullptr;
  };

  struct Group {
    std::vector<std::vector<std::byte>> sinks, expected;
    Request* request = nullptr;
  };

  std::mt19937& random_;
  std::list<Outgoing> unsent_, sent_;
  std::list<Group> unposted_, posted_;
  std::optional<plugin::Sender> sender_;
  std::optional<plugin::Receiver> receiver_;
};

class Faults : public ::testing::Test {
 protected:
  Faults() {
    for (const Operation operation : {Operation::send, Operation::allgather, Operation::allreduce}) {
      const plugin::EventHandle announced = tagger_.announce({communicator_, 0, operation, 1, {1 << 25}});
      parts_.push_back(tagger_.proxy_operation({}, announced, plugin::process_id(), true));
    }
  }
  ~Faults() override { tagger_.close_communicator(communicator_); }

  static void choose_faults(PacketNetwork& network) {
    const auto share = [&](double most) {
      return network.chance(0.3) ? 0 : most * (network.random() % 100) / 100;
    };
    for (PacketNetwork::Link& link : network.links) {
      link = {share(0.25),
              share(0.2),
              share(0.15),
              share(0.3),
              1us * (1 + network.random() % 500),
              1us * (network.random() % 1000 >> network.random() % 8),
              share(8)};
      link.longest_queue = 100us * (1 + network.random() % 50);
      link.marking_queue = 100us * (network.random() % 50);
      link.spines.resize(network.random() % 5);
      for (PacketNetwork::Spine& spine : link.spines)
        spine.delay = 1us * (network.random() % 5000 >> network.random() % 8);
    }
  }

  /// For a while or for good. The first of several always works.
  static void kill_a_spine(PacketNetwork& network) {
    auto& spines = network.links[network.random() % 2].spines;
    if (spines.size() < 2) return;
    spines[1 + network.random() % (spines.size() - 1)].dead_until =
        network.chance(0.3) ? Nanoseconds::max()
                            : network.now + 1ms * static_cast<int>(network.random() % 300);
  }

  /// Returns how many frames it took. A link that is cut for good must end in an error for each open send.
  std::uint64_t run(unsigned seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    PacketNetwork network(seed, std::array{576, 1500, 9000}[seed % 3], 16 << seed % 8,
                          seed % 5 < 2 ? std::nullopt : std::optional<std::size_t>(2 + seed % 15));
    choose_faults(network);
    Gate nic(settings_.gate, std::nullopt);
    std::list<Exchange> exchanges;
    for (unsigned count = 1 + network.random() % 3; count-- > 0;)
      exchanges.emplace_back(network, nic, tagger_, settings_);

    const Nanoseconds began = network.now;
    const Nanoseconds cut_at =
        network.chance(0.05) ? began + 1us * static_cast<int>(network.random() % 20'000) : Nanoseconds::max();
    std::array<Nanoseconds, 2> paused_until{};
    for (Nanoseconds step = 20us; !exchanges.empty() && !HasFailure(); network.now += step) {
      const bool is_cut = network.now >= cut_at;
      if (is_cut) network.links[0].cut_until = Nanoseconds::max();
      if (!is_cut && network.now < began + 3s && network.chance(0.01)) {
        PacketNetwork::Link& link = network.links[network.random() % 2];
        *std::array{&link.stalled_until, &link.cut_until, &paused_until[0],
                    &paused_until[1]}[network.random() % 4] =
            network.now + 1us * (network.random() % 1'000'000 >> network.random() % 10);
      }
      if (network.chance(0.02)) kill_a_spine(network);
      const std::uint64_t frames = network.links[0].frames + network.links[1].frames;
      std::erase_if(exchanges, [&](Exchange& exchange) {
        const std::string error = error_of([&] {
          if (network.now >= paused_until[0]) exchange.drive_sender(parts_);
          if (network.now >= paused_until[1]) exchange.drive_receiver();
        });
        if (!error.empty()) EXPECT_TRUE(is_cut && error.find("is lost") != std::string::npos) << error;
        // With no open send, finding the cut is the watchdog's part.
        return !error.empty() || (!exchange.is_sending() && !exchange.is_receiving()) ||
               (is_cut && !exchange.has_open_sends());
      });
      for (int side = 0; side < 2; ++side) {
        if (network.now >= paused_until[side]) network.endpoints[side]->serve();
      }
      const bool moved = frames != network.links[0].frames + network.links[1].frames;
      step = moved && !is_cut ? 20us : std::min<Nanoseconds>(2 * step, 50ms);
      EXPECT_LT(network.now - began, is_cut ? 45s : 600s) << "it hangs";
    }
    return network.links[0].frames + network.links[1].frames;
  }

  const ScopedEnvironment environment_{{{"ECHELON_POLICY", "static"},
                                        {"ECHELON_DSCP", "46,26,0"},
                                        {"ECHELON_METRICS", "off"},
                                        {"ECHELON_SHARED", "off"}}};
  const plugin::Settings settings_ = plugin::Settings::from_environment();
  plugin::Tagger& tagger_ = lasting_tagger();
  const CommunicatorId communicator_ = tagger_.open_communicator(2, 2, 0, false).communicator;
  std::vector<plugin::EventHandle> parts_;

 private:
  /// Like the plugin's, it is never destroyed.
  static plugin::Tagger& lasting_tagger() {
    static plugin::Tagger& tagger =
        *new plugin::Tagger(*new plugin::Settings(plugin::Settings::from_environment()));
    return tagger;
  }
};

TEST_F(Faults, EveryRequestEndsWithTheRightBytesOrANamedError) {
  const int first = plugin::environment_integer("TEST_FIRST_SEED", 0, 1 << 30).value_or(0);
  const int count = plugin::environment_integer("TEST_SCHEDULES", 1, 1 << 30).value_or(60);
  for (int seed = first; seed < first + count && !HasFailure(); ++seed) run(seed);
}

TEST_F(Faults, ASeedReplaysExactly) { EXPECT_EQ(run(4), run(4)); }

TEST_F(Faults, TheLastAcknowledgementsGetRoundADeadSpineThoughTheReceiverLeavesAtOnce) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    PacketNetwork network(seed, 1500, 64, std::nullopt);
    network.links[1].spines.resize(2);
    Gate nic(settings_.gate, std::nullopt);
    Exchange exchange(network, nic, tagger_, settings_);
    const Nanoseconds began = network.now;
    for (; exchange.is_sending() && network.now < began + 20s; network.now += 200us) {
      exchange.drive_sender(parts_);
      if (exchange.is_receiving()) exchange.drive_receiver();
      if (!exchange.is_receiving()) exchange.close_the_receiver();
      network.links[1].spines[1].dead_until = Nanoseconds::max();
      for (const auto& endpoint : network.endpoints) endpoint->serve();
    }
    EXPECT_FALSE(exchange.is_sending()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace echelon::testing
