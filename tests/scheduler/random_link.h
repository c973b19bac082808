#pragma once

#include <cmath>
#include <string>

#include "tests/scheduler/virtual_nic.h"

namespace echelon::testing {

/// A NIC of a GPU cluster, drawn from a seed: bulk traffic to peers near and far, and an urgent communicator.
/// The same seed draws the same NIC, with a gate or without.
class RandomLink {
 public:
  RandomLink(unsigned seed, bool is_gated) : random_(seed), nic_(shape(is_gated), seed) {
    const auto connections = static_cast<int>(between(1, 257));
    const auto threads = std::min(connections, static_cast<int>(1 + random_() % 3));
    for (int index = 0; index < threads; ++index) {
      bulk_.push_back(&nic_.add_thread({Deadline::of(Seconds(random_() % 2))}, loop_));
      for (int flow = index; flow < connections; flow += threads)
        nic_.add_flow(*bulk_.back(), round_trip(), VirtualNic::kEndless);
    }
    urgent_ = &nic_.add_flow(nic_.add_thread({Deadline::of(Role::blocking)}, loop_), round_trip(), 0);
    description_ += ", " + std::to_string(connections) + " connections on " + std::to_string(threads) +
                    " threads, a loop of " + to_string(Seconds(loop_));
  }

  /// The bytes carried from a cold start, while every round trip changes now and then.
  double bytes_carried() {
    double bytes = 0;
    for (int turn = 0; turn < 3; ++turn) {
      urgent_->backlog = turn == 1 ? VirtualNic::kEndless : 0;
      bytes += nic_.run_for(std::chrono::milliseconds(100));
      for (VirtualNic::Thread* thread : bulk_) {
        for (VirtualNic::Flow& flow : thread->flows) flow.round_trip = round_trip();
      }
    }
    return bytes;
  }

  /// The mean time of urgent sends of 32 MB, at random moments.
  Seconds time_of_a_send(bool is_alone) {
    constexpr int kSends = 24;
    for (VirtualNic::Thread* thread : bulk_) thread->polled = !is_alone;
    nic_.run_for(std::chrono::milliseconds(is_alone ? 1 : 150));
    Seconds total{0};
    for (int send = 0; send < kSends; ++send) {
      nic_.run_for(Nanoseconds(static_cast<std::int64_t>(between(1e6, 5e6))));
      total += nic_.time_a_send(*urgent_, 32'000'000);
    }
    return total / kSends;
  }

  const std::string& description() const { return description_; }

 private:
  /// Each factor of two is as likely as any other.
  double between(double least, double most) {
    return least * std::pow(most / least, static_cast<double>(random_()) / 0x1p32);
  }
  Nanoseconds round_trip() { return Nanoseconds(static_cast<std::int64_t>(between(3e3, 2e6))); }

  /// Headers take from 1% to 8% of the nominal rate.
  VirtualNic::Shape shape(bool is_gated) {
    const BitRate nominal{25e9 * (1 << random_() % 6)};
    const BitRate rate{nominal.bits_per_second * between(0.92, 0.99)};
    const bool serves_in_turn = random_() % 2 == 0;
    description_ = to_string(nominal) + (serves_in_turn ? ", served in turn" : ", one queue");
    return {rate, nominal, serves_in_turn, is_gated};
  }

  std::string description_;
  std::mt19937 random_;
  const Nanoseconds loop_{static_cast<std::int64_t>(between(2e3, 100e3))};
  VirtualNic nic_;
  std::vector<VirtualNic::Thread*> bulk_;
  VirtualNic::Flow* urgent_;
};

}  // namespace echelon::testing
