// gate-load speed|link
// Times 64 connections through one gate over a wire that takes no time; or runs the gate on a fast link in
// virtual time. Prints one JSON object.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "bench/null_wire.h"
#include "nccl-plugin/base/process.h"
#include "nccl-plugin/core/sender.h"
#include "tests/scheduler/virtual_nic.h"

namespace echelon::plugin {
namespace {

using namespace std::chrono_literals;
using testing::VirtualNic;

constexpr int kConnections = 64;
constexpr int kCommunicators = 8;

/// A connection as NCCL's proxy drives it: it offers its next message, and tests its oldest.
class Driven {
 public:
  Driven(Nic& nic, Tagger& tagger, const Settings& settings, EventHandle part, std::size_t message_bytes)
      : wire_(new NullWire),
        sender_(std::unique_ptr<SendWire>(wire_), nic, tagger, settings),
        part_(part),
        message_bytes_(message_bytes) {}

  /// What it posts stays in flight until its next turn.
  void turn() {
    while (!open_.empty() && sender_.test(*open_.front(), nullptr)) open_.pop_front();
    while (!open_.full()) {
      Tagger::about_to_send(Tagger::proxy_step(part_));
      open_.push_back(sender_.send({.size = message_bytes_}, nullptr));
    }
  }
  std::uint64_t chunks() const { return wire_->chunks; }

 private:
  NullWire* wire_;
  Sender sender_;
  EventHandle part_;
  std::size_t message_bytes_;
  boost::circular_buffer<Request*> open_{4};
};

/// Every connection always has four messages open, and one communicator in eight is more urgent.
double million_chunks_a_second(Tagger& tagger, const Settings& settings, GateConfig config,
                               std::size_t message_bytes) {
  Nic nic(config);
  std::deque<Driven> connections;
  for (int index = 0; index < kCommunicators; ++index) {
    const CommunicatorId id = tagger.open_communicator(2, 2, index, false).communicator;
    const EventHandle operation =
        tagger.announce({id, 0, index == 0 ? Operation::allgather : Operation::allreduce, -1, {1 << 30}});
    for (int channel = 0; channel < kConnections / kCommunicators; ++channel)
      connections.emplace_back(nic, tagger, settings,
                               tagger.proxy_operation({}, operation, process_id(), true), message_bytes);
  }
  const auto chunks_after = [&](Nanoseconds span) {
    for (const Nanoseconds end = now() + span; now() < end;) {
      for (Driven& connection : connections) connection.turn();
    }
    double chunks = 0;
    for (const Driven& connection : connections) chunks += static_cast<double>(connection.chunks());
    return chunks;
  };
  const double early = chunks_after(300ms);
  return (chunks_after(500ms) - early) / 0.5e6;
}

nlohmann::ordered_json speeds() {
  const Settings& settings = *new Settings(Settings::from_environment());
  Tagger& tagger = *new Tagger(settings);  // Like the plugin's, it is never destroyed.
  nlohmann::ordered_json speeds;
  // This wire has no rate to measure, so the gate is given the budget of an 800 Gbit/s NIC.
  for (const auto round_trip : {100us, 10us}) {
    const Bytes budget{static_cast<std::uint64_t>(2 * 100e9 * Seconds(round_trip).count())};
    for (const std::size_t kibibytes : {32, 1024}) {
      speeds[fmt::format("the budget for {} us, messages of {} KiB", round_trip.count(), kibibytes)] =
          million_chunks_a_second(tagger, settings, {budget, budget}, kibibytes << 10);
    }
  }
  return speeds;
}

/// The share of the link that is used in 10 ms that begin with the disturbance.
template <typename Disturb>
double busy_share(Nanoseconds round_trip, Disturb disturb) {
  constexpr std::uint64_t kBytesInAMillisecond = 50'000'000;
  VirtualNic nic({400e9}, round_trip);
  VirtualNic::Flow& bulk = nic.add(1, Urgency::of(Role::bulk), VirtualNic::kEndless);
  VirtualNic::Flow& urgent = nic.add(2, Urgency::of(Role::blocking), 0);
  nic.run_for(60 * kBytesInAMillisecond);
  urgent.backlog = VirtualNic::kEndless;
  nic.run_for(5 * kBytesInAMillisecond);
  const double before = nic.bytes_carried();
  for (int millisecond = 0; millisecond < 10; ++millisecond) {
    disturb(millisecond, urgent, bulk);
    nic.run_for(kBytesInAMillisecond);
  }
  return (nic.bytes_carried() - before) / (10 * kBytesInAMillisecond);
}

nlohmann::ordered_json busy_shares() {
  using Flow = VirtualNic::Flow;
  nlohmann::ordered_json shares;
  for (const auto round_trip : {10us, 30us, 100us}) {
    const auto add = [&](const char* what, auto disturb) {
      shares[fmt::format("{} us: {}", round_trip.count(), what)] = busy_share(round_trip, disturb);
    };
    add("undisturbed", [](int, Flow&, Flow&) {});
    add("the urgent thread paused for 1 ms", [](int at, Flow& urgent, Flow&) { urgent.polled = at > 0; });
    add("the bulk thread paused for 1 ms", [](int at, Flow&, Flow& bulk) { bulk.polled = at > 0; });
    add("the urgent destination paused", [](int, Flow& urgent, Flow&) { urgent.answered = false; });
    add("the urgent destination at a quarter of the rate",
        [](int, Flow& urgent, Flow&) { urgent.far_bottleneck = BitRate{100e9}; });
  }
  return shares;
}

}  // namespace
}  // namespace echelon::plugin

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const bool is_speed = std::string_view(arguments[1]) == "speed";
  fmt::print("{}\n", (is_speed ? echelon::plugin::speeds() : echelon::plugin::busy_shares()).dump());
}
