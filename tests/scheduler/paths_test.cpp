// The choice of paths, on a leaf-spine fabric in virtual time.

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <random>

#include "scheduler/paths/path_set.h"

namespace echelon {
namespace {

using namespace std::chrono_literals;

/// Hosts under one leaf, each with an endless transfer to its own peer beyond the spines. Every link is one
/// queue, and each new path is hashed onto a spine.
class VirtualFabric {
 public:
  VirtualFabric(unsigned seed, BitRate nic, int hosts, std::vector<double> spines,
                Fabric known = Fabric::hashed, std::optional<std::size_t> wanted = {},
                std::optional<BitRate> nominal = {})
      : random_(seed), nic_(nic), spines_(std::move(spines)), spine_free_at_(spines_.size()) {
    for (int index = 0; index < hosts; ++index) {
      Host& host = hosts_.emplace_back(nominal.value_or(nic), wanted, !nominal);
      host.set.set_fabric(known);
      host.spines[0] = random_() % spines_.size();
    }
  }

  /// Returns the slowest host's share of its NIC.
  double run(Nanoseconds span) {
    const Nanoseconds step = std::chrono::duration_cast<Nanoseconds>(Bytes{64 << 10} / nic_);
    for (Host& host : hosts_) host.delivered = 0;
    for (const Nanoseconds end = now_ + span; now_ < end; now_ += step) {
      for (Host& host : hosts_) poll(host);
    }
    const double least = std::ranges::min_element(hosts_, {}, &Host::delivered)->delivered;
    return least / nic_.bytes_per_second() / Seconds(span).count();
  }

  bool spreads() const { return hosts_[0].set.spreads(); }

  bool is_sending = true;
  int opened = 0;
  int open = 0;

 private:
  static constexpr std::uint32_t kStep = 512 << 10;
  static constexpr double kNcclsWindow = 4 << 20;

  struct Chunk {
    std::size_t path;
    std::uint32_t bytes;
    bool was_chosen;
  };

  struct Host {
    Host(BitRate rate, std::optional<std::size_t> wanted, bool is_true) : nic(rate, wanted, is_true) {}

    NicPaths nic;
    PathSet set{nic, "peer"};
    std::array<std::size_t, PathSet::kMostPaths> spines{};
    std::multimap<Nanoseconds, Chunk> chunks;  // By arrival.
    Nanoseconds free_at{0};
    double in_flight = 0;
    double delivered = 0;
  };

  void poll(Host& host) {
    std::uint64_t arrived = 0;
    for (; !host.chunks.empty() && host.chunks.begin()->first <= now_;
         host.chunks.erase(host.chunks.begin())) {
      const Chunk& chunk = host.chunks.begin()->second;
      arrived += chunk.bytes;
      if (chunk.was_chosen) host.set.chooser().on_done(chunk.path, now_);
    }
    host.set.on_progress(arrived, host.in_flight > 0, now_);
    host.set.chooser().on_poll(now_);
    host.in_flight -= static_cast<double>(arrived);
    host.delivered += static_cast<double>(arrived);
    for (std::size_t path = 1; path < PathSet::kMostPaths && host.set.has_changes(); ++path) {
      if (host.set.state(path) == PathSet::State::to_close) {
        host.set.on_closed(path);
        --open;
      }
      if (host.set.state(path) != PathSet::State::to_open) continue;
      host.spines[path] = random_() % spines_.size();
      host.set.on_opened(path);
      ++opened;
      ++open;
    }
    while (is_sending && host.in_flight < kNcclsWindow) {
      const bool chooses = host.set.spreads();
      const std::uint32_t bytes = chooses ? host.set.chooser().room() : kStep;
      if (bytes == 0) return;
      post(host, {chooses ? host.set.chooser().post(bytes, UINT32_MAX, now_) : 0, bytes, chooses});
    }
  }

  void post(Host& host, const Chunk& chunk) {
    const auto time = [&](double share) {
      return std::chrono::duration_cast<Nanoseconds>(Bytes{chunk.bytes} / nic_ / share);
    };
    const std::size_t spine = host.spines[chunk.path];
    host.free_at = std::max(host.free_at, now_) + time(1);
    Nanoseconds& spine_free_at = spine_free_at_[spine];
    spine_free_at = std::max(spine_free_at, now_) + time(spines_[spine]);
    host.chunks.emplace(std::max(host.free_at, spine_free_at) + 10us, chunk);
    host.in_flight += chunk.bytes;
  }

  std::mt19937 random_;
  const BitRate nic_;
  const std::vector<double> spines_;  // In NICs.
  std::vector<Nanoseconds> spine_free_at_;
  std::deque<Host> hosts_;
  Nanoseconds now_ = 1s;
};

/// No host reaches it, so all spread.
constexpr BitRate kOverstated{10e9};

TEST(Paths, CollidingHostsAllReachTheirNicsRate) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    const int hosts = 2 + seed % 4 * 2;
    VirtualFabric fabric(seed, {1e9}, hosts, std::vector(hosts, 1.0), Fabric::hashed, {}, kOverstated);
    fabric.run(3s);
    EXPECT_GT(fabric.run(1s), 0.84) << "seed " << seed;
  }
}

TEST(Paths, TheyDoSoAt400Gbit) {
  VirtualFabric fabric(1, {400e9}, 2, {0.5, 0.5, 0.5, 0.5});
  fabric.run(1s);
  EXPECT_GT(fabric.run(50ms), 0.84);
}

TEST(Paths, ASlowSpineGetsOnlyItsShare) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    VirtualFabric fabric(seed, {1e9}, 4, {1, 1, 1, 0.25}, Fabric::hashed, {}, kOverstated);
    fabric.run(3s);
    EXPECT_GT(fabric.run(1s), 0.85 * 3.25 / 4) << "seed " << seed;
  }
}

/// Hosts that have a spine to themselves keep their one path, and its long queue.
TEST(Paths, TheSlowestHostLosesNothingBesideThoseThatDoNotSpread) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    VirtualFabric with(seed, {1e9}, 4, {1, 1, 1, 0.25}),
        without(seed, {1e9}, 4, {1, 1, 1, 0.25}, Fabric::one_path);
    EXPECT_GE(with.run(5s), without.run(5s)) << "seed " << seed;
  }
}

TEST(Paths, NoneIsOpenedAtFullRateOrWhereThereIsOnlyOne) {
  VirtualFabric unhindered(0, {1e9}, 2, {2}), one_switch(0, {1e9}, 2, {1}, Fabric::one_path);
  EXPECT_GT(unhindered.run(3s), 0.98);
  EXPECT_LT(one_switch.run(3s), 0.55);
  EXPECT_EQ(unhindered.opened + one_switch.opened, 0);
}

TEST(Paths, ThoseThatGainNothingAreClosedAndTriedEverMoreSeldom) {
  VirtualFabric fabric(0, {1e9}, 1, {0.5});
  int spreading = 0;
  for (int look = 0; look < 300; ++look) {
    EXPECT_GT(fabric.run(200ms), 0.45);
    spreading += fabric.spreads() ? 1 : 0;
  }
  EXPECT_THAT(spreading, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(30)));
  EXPECT_EQ(fabric.open, 0);
}

TEST(Paths, AVirtualNicThatMayBeLimitedByItsHostKeepsNoneThatSlowIt) {
  SpreadTrial trial({100e9}, false);
  std::uint64_t delivered = 0;
  int spreading = 0;
  for (int sample = 1; sample <= 600; ++sample) {
    const std::uint64_t bytes = trial.spreads() ? 90'000'000 : 100'000'000;
    trial.observe(bytes, delivered += bytes, true, Fabric::hashed, sample * 100ms);
    trial.on_all_opened();
    spreading += trial.spreads() ? 1 : 0;
  }
  EXPECT_THAT(spreading, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(60)));
}

/// One connection's trial on RoCE, in steps of a millisecond.
struct TrialAt400Gbit {
  /// Rates are shares of the NIC's. Returns whether it ever spread.
  bool run(Nanoseconds span, double on_one_path, double on_many, double own_part = 1) {
    bool has_spread = false;
    for (const Nanoseconds end = now + span; now < end; now += 1ms) {
      const auto bytes = static_cast<std::uint64_t>(50e6 * (trial.spreads() ? on_many : on_one_path));
      trial.observe(static_cast<std::uint64_t>(own_part * bytes), delivered += bytes, now > 1s,
                    Fabric::unknown, now);
      if (opens) trial.on_all_opened();
      has_spread = has_spread || trial.spreads();
    }
    return has_spread;
  }

  bool opens = true;
  SpreadTrial trial{{400e9}, true};
  std::uint64_t delivered = 0;
  Nanoseconds now = 1s;
};

TEST(Paths, AFastNicSeesACollisionWithinMilliseconds) { EXPECT_TRUE(TrialAt400Gbit().run(12ms, 0.5, 0.95)); }

TEST(Paths, OneOfManyConnectionsSpreadsOnRoceOnlyIfItsNicFallsFarShort) {
  EXPECT_FALSE(TrialAt400Gbit().run(5s, 0.6, 0.95, 0.05));
  EXPECT_TRUE(TrialAt400Gbit().run(50ms, 0.3, 0.95, 0.05));
}

TEST(Paths, AConnectionThatFallsBackOnASlowedQueuePairSpreadsAgainAtOnce) {
  TrialAt400Gbit connection;
  ASSERT_TRUE(connection.run(20ms, 0.8, 0.8));
  while (connection.trial.spreads() && connection.now < 2s) connection.run(1ms, 0.8, 0.8);
  ASSERT_FALSE(connection.trial.spreads());
  EXPECT_TRUE(connection.run(20ms, 0.2, 0.8));
  connection.run(5s, 0.2, 0.8);
  EXPECT_TRUE(connection.trial.spreads());
}

TEST(Paths, ALaterDipDoesNotCutShortTheWaitAfterAFailedTrial) {
  TrialAt400Gbit connection;
  ASSERT_TRUE(connection.run(300ms, 0.8, 0.8));
  EXPECT_FALSE(connection.run(300ms, 0.6, 0.8));
}

TEST(Paths, ATrialWaitsForItsPathsAndReplacesNoneEarly) {
  TrialAt400Gbit connection;
  connection.opens = false;
  connection.run(500ms, 0.5, 0.5);
  EXPECT_TRUE(connection.trial.spreads());
  EXPECT_FALSE(connection.trial.take_a_wish_for_another_path());
  connection.run(700ms, 0.5, 0.5);
  EXPECT_FALSE(connection.trial.spreads());
}

TEST(Paths, ConnectionsThatSendAtOnceAllGetEquallyMany) {
  constexpr int kPeers = 30;
  NicPaths nic({400e9}, {});
  for (int peer = 0; peer < kPeers; ++peer) {
    nic.join(std::to_string(peer));
    EXPECT_EQ(nic.borrow(std::to_string(peer), 1, 1.0 / kPeers), 1U);
  }
}

TEST(Paths, UnusedOnesAreClosed) {
  VirtualFabric fabric(0, {1e9}, 1, {0.25, 0.25, 0.25, 0.25}, Fabric::unknown);
  EXPECT_GT(fabric.run(3s), 0.7);
  EXPECT_EQ(fabric.open, NicPaths::kUsualForAConnection - 1);
  fabric.is_sending = false;
  fabric.run(31s);
  EXPECT_EQ(fabric.open, 0);
}

TEST(Paths, StayOpenButUnusedWhileTheNicKeepsToOne) {
  NicPaths nic(BitRate{1e9}, 4);
  PathSet set(nic, "peer");
  for (const bool keeps_to_one : {false, true, false}) {
    nic.keep_to_one_path(keeps_to_one, false);
    set.on_progress(1 << 20, true, 1s);
    EXPECT_EQ(set.spreads(), !keeps_to_one);
    EXPECT_EQ(set.state(3), PathSet::State::to_open);
  }
}

/// The connection carries `part` of its NIC's traffic.
int rehashes_in_six_pairs(Fabric fabric, double part, bool is_busy = true, Nanoseconds pair_length = 2s) {
  constexpr double kBytesInAStep = 50e6;  // The NIC's whole rate.
  NicPaths nic({400e9}, {});
  PathSet set(nic, "peer");
  set.set_fabric(fabric);
  int rehashes = 0;
  for (Nanoseconds now{0}; now < 6 * pair_length; now += 1ms) {
    nic.set_pair(now / pair_length % 2 == 1);
    nic.keep_to_one_path(now / pair_length % 2 == 1, false);
    nic.delivered += static_cast<std::uint64_t>((1 - part) * kBytesInAStep);
    set.on_progress(static_cast<std::uint64_t>(part * kBytesInAStep), is_busy, now);
    rehashes += set.wants_a_rehash(0) ? 1 : 0;
    set.on_rehashed(0);
  }
  return rehashes;
}

TEST(Paths, AComparisonRehashesOnceAPairWhereSpreadingCouldHelp) {
  EXPECT_EQ(rehashes_in_six_pairs(Fabric::unknown, 1), 5);
  EXPECT_EQ(rehashes_in_six_pairs(Fabric::hashed, 0.5), 5);
  EXPECT_EQ(rehashes_in_six_pairs(Fabric::unknown, 1, true, 400ms), 2);
  EXPECT_EQ(rehashes_in_six_pairs(Fabric::one_path, 1), 0);
  EXPECT_EQ(rehashes_in_six_pairs(Fabric::unknown, 0.05), 0);
  EXPECT_EQ(rehashes_in_six_pairs(Fabric::unknown, 1, false), 0);
}

TEST(Paths, RehashesMoveEveryLastingPathAndFallOnBothSidesAlike) {
  for (const Nanoseconds pair_length : {170ms, 350ms, 600ms, 1100ms}) {
    NicPaths nic({400e9}, {});
    PathSet set(nic, "peer", 2);
    set.set_fabric(Fabric::unknown);
    std::array<int, 2> by_side{};
    for (Nanoseconds now{0}; now < 64 * pair_length; now += 1ms) {
      const auto block = static_cast<unsigned>(2 * now / pair_length);
      const bool is_baseline = std::popcount(block) % 2 == 1;
      nic.set_pair(block / 2 % 2 == 1);
      nic.keep_to_one_path(is_baseline, false);
      set.on_progress(50'000'000, true, now);
      by_side.at(is_baseline ? 1 : 0) += set.wants_a_rehash(0) ? 1 : 0;
      ASSERT_EQ(set.wants_a_rehash(1), set.wants_a_rehash(0));
      ASSERT_FALSE(set.wants_a_rehash(2));
      set.on_rehashed(0);
      set.on_rehashed(1);
    }
    EXPECT_LE(std::abs(by_side[0] - by_side[1]), 2) << pair_length.count();
    EXPECT_GE(by_side[0] + by_side[1], pair_length > 1s ? 63 : 9) << pair_length.count();
  }
}

TEST(Paths, OneOfManyConnectionsToAnotherSiteKeepsOne) {
  for (const auto& [own_part, spreads] : {std::pair{0.05, false}, {0.5, true}}) {
    TrialAt400Gbit connection;
    connection.trial.set_round_trip(2ms);
    EXPECT_EQ(connection.run(1s, 0.3, 0.95, own_part), spreads);
  }
}

TEST(Paths, AConnectionToAnotherSiteStartsToSpreadWithTheBytesInFlightThatItHad) {
  const auto first_window = [](Seconds round_trip) {
    NicPaths nic({400e9}, {});
    PathSet set(nic, "peer");
    set.set_fabric(Fabric::unknown);
    set.set_round_trip(round_trip);
    Nanoseconds now = 1s;
    for (; !set.spreads() && now < 2s; now += 2ms) set.on_progress(2 << 20, now > 1s, now);
    std::uint32_t posted = 0;
    for (std::uint32_t room = 0; (room = set.chooser().room()) > 0; posted += room)
      set.chooser().post(room, UINT32_MAX, now);
    return posted;
  };
  EXPECT_THAT(first_window(2ms), ::testing::AllOf(::testing::Ge(2U << 20), ::testing::Le(3U << 20)));
  EXPECT_EQ(first_window(300us), 288U << 10);
}

TEST(Paths, AGivenNumberIsOpenedWhateverTheRate) {
  VirtualFabric fabric(0, {1e9}, 1, {2}, Fabric::one_path, 3);
  fabric.run(3s);
  EXPECT_EQ(fabric.opened, 2);
}

TEST(Paths, ConnectionsShareThoseOfAPairAndOfTheNic) {
  NicPaths nic({1e9}, {});
  for (int connection = 0; connection < 4; ++connection) nic.join("near");
  EXPECT_EQ(nic.borrow("near", 1), NicPaths::kUsualForAPair / 4 - 1);
  std::size_t lent = NicPaths::kUsualForAPair / 4 - 1;
  for (int peer = 0; peer < 1024; ++peer) {
    nic.join(std::to_string(peer));
    lent += nic.borrow(std::to_string(peer), 1);
  }
  EXPECT_EQ(lent, NicPaths::kMostForANic);
}

TEST(Paths, TheEndOfATransferNeverProbesASlowPath) {
  std::atomic<int> busy;
  PathChooser chooser(busy);
  chooser.enable(0);
  chooser.enable(1);
  Nanoseconds now = 1s;
  const auto on_the_slow_path = [&](std::uint64_t behind) {
    std::size_t count = 0;
    for (int chunk = 0; chunk < 100; ++chunk) {
      const std::size_t path = chooser.post(32 << 10, behind, now);
      chooser.on_done(path, now += path == 0 ? 1ms : 10ms);
      count += path;
    }
    return count;
  };
  EXPECT_THAT(on_the_slow_path(UINT32_MAX), ::testing::AllOf(::testing::Gt(1U), ::testing::Lt(10U)));
  EXPECT_EQ(on_the_slow_path(0), 0U);
}

}  // namespace
}  // namespace echelon
