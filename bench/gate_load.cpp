// gate-load speed|link
// Times 64 connections through one gate over a wire that takes no time; or runs the gate on random links in
// virtual time. Prints one JSON object.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "bench/null_wire.h"
#include "nccl-plugin/base/process.h"
#include "nccl-plugin/connection/sender.h"
#include "tests/scheduler/random_link.h"

namespace echelon::plugin {
namespace {

using namespace std::chrono_literals;
using testing::RandomLink;

constexpr int kConnections = 64;
constexpr int kCommunicators = 8;

/// A connection as NCCL's proxy drives it: it offers its next message, and tests its oldest.
class Driven {
 public:
  Driven(Gate& nic, Tagger& tagger, const Settings& settings, EventHandle part, std::size_t message_bytes)
      : sender_(std::make_unique<NullWire>(), nic, tagger, settings),
        part_(part),
        message_bytes_(message_bytes) {}

  /// What it posts stays in flight until its next turn.
  void turn() {
    for (; !open_.empty() && sender_.test(*open_.front(), nullptr); sent_ += message_bytes_)
      open_.pop_front();
    while (!open_.full()) {
      Tagger::about_to_send(Tagger::proxy_step(part_));
      open_.push_back(sender_.send({.size = message_bytes_}, nullptr));
    }
  }
  std::uint64_t sent() const { return sent_; }

 private:
  std::uint64_t sent_ = 0;
  Sender sender_;
  EventHandle part_;
  std::size_t message_bytes_;
  boost::circular_buffer<Request*> open_{4};
};

/// Every connection always has four messages open, and one communicator in eight is more urgent.
double gigabits_a_second(Tagger& tagger, const Settings& settings, std::size_t message_bytes) {
  Gate nic(settings.gate, BitRate{800e9});
  std::deque<Driven> connections;
  for (int index = 0; index < kCommunicators; ++index) {
    const CommunicatorId id = tagger.open_communicator(2, 2, index, false).communicator;
    const EventHandle operation =
        tagger.announce({id, 0, index == 0 ? Operation::allgather : Operation::allreduce, -1, {1 << 30}});
    for (int channel = 0; channel < kConnections / kCommunicators; ++channel)
      connections.emplace_back(nic, tagger, settings,
                               tagger.proxy_operation({}, operation, process_id(), true), message_bytes);
  }
  const auto bytes_after = [&](Nanoseconds span) {
    for (const Nanoseconds end = now() + span; now() < end;) {
      for (Driven& connection : connections) connection.turn();
    }
    double bytes = 0;
    for (const Driven& connection : connections) bytes += static_cast<double>(connection.sent());
    return bytes;
  };
  const double early = bytes_after(300ms);
  return (bytes_after(500ms) - early) * 8 / 0.5e9;
}

nlohmann::ordered_json speeds() {
  const Settings& settings = *new Settings(Settings::from_environment());
  Tagger& tagger = *new Tagger(settings);  // Like the plugin's, it is never destroyed.
  nlohmann::ordered_json speeds;
  for (const std::size_t kibibytes : {8, 32, 1024})
    speeds[fmt::format("messages of {} KiB", kibibytes)] =
        gigabits_a_second(tagger, settings, kibibytes << 10);
  return speeds;
}

/// The tests use other seeds.
nlohmann::ordered_json random_links() {
  constexpr unsigned kFirstSeed = 5000;
  constexpr unsigned kLinks = 200;
  nlohmann::ordered_json figures;
  for (unsigned seed = kFirstSeed; seed < kFirstSeed + kLinks; ++seed) {
    figures["carried"].push_back(RandomLink(seed, true).bytes_carried() /
                                 RandomLink(seed, false).bytes_carried());
    figures["send"].push_back(RandomLink(seed, true).time_of_a_send(false) /
                              RandomLink(seed, false).time_of_a_send(true));
  }
  return figures;
}

}  // namespace
}  // namespace echelon::plugin

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const bool is_speed = std::string_view(arguments[1]) == "speed";
  fmt::print("{}\n", (is_speed ? echelon::plugin::speeds() : echelon::plugin::random_links()).dump());
}
