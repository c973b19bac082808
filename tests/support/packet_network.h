#pragma once

#include <sys/socket.h>

#include <map>
#include <random>

#include "base/hash.h"
#include "nccl-plugin/transport/packet/packet_wires.h"

namespace echelon::testing {

inline std::array<plugin::Socket, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0)
    throw std::runtime_error("no sockets");
  return {plugin::Socket(ends[0], "there"), plugin::Socket(ends[1], "here")};
}

/// Two endpoints on a link in virtual time, whose faults follow from a seed alone.
class PacketNetwork {
 public:
  using Bytes = std::vector<std::byte>;

  struct Spine {
    Nanoseconds delay{0};
    Nanoseconds dead_until{0};
  };

  /// Of one direction. Shares are of its frames.
  struct Link {
    double lost = 0;
    double doubled = 0;
    double corrupted = 0;
    double refused = 0;  ///< The port has no room.
    Nanoseconds delay{20'000};
    Nanoseconds jitter{0};
    double nanoseconds_per_byte = 0;
    Nanoseconds longest_queue = Nanoseconds::max();
    Nanoseconds marking_queue = Nanoseconds::max();
    Nanoseconds stalled_until{0};  ///< Frames are kept until then,
    Nanoseconds cut_until{0};      ///< or dropped.

    std::vector<Spine> spines;  ///< If there are any, a frame then takes one by its source port.

    Nanoseconds free_at{0};
    std::multimap<Nanoseconds, Bytes> on_the_way;
    std::uint64_t frames = 0;
    std::uint64_t overflowed = 0;
  };

  PacketNetwork(unsigned seed, int mtu, std::uint32_t ring = 2048,
                std::optional<std::size_t> wanted_paths = {})
      : random(seed), paths{NicPaths({1e9}, wanted_paths), NicPaths({1e9}, wanted_paths)} {
    for (std::uint8_t side = 0; side < 2; ++side) {
      auto port = std::make_unique<Port>(*this, side);
      port->mac = {2, 0, 0, 0, 0, side};
      port->receive_ring = ring;
      const auto own_clock = [this, side] { return now + side * Nanoseconds{6'100'000'000}; };
      endpoints[side] = std::make_shared<plugin::PacketEndpoint>(
          std::move(port),
          plugin::PacketEndpoint::Config{{1U + side, 7, mtu, {{}}}, Seconds{30}, 0.02, own_clock});
    }
  }

  /// From endpoint 0 to endpoint 1.
  auto connect(std::vector<int> dscps = {0}) {
    auto [here, there] = socket_pair();
    auto wires = std::pair(make_packet_send_wire(std::move(here), endpoints[0], std::move(dscps), &paths[0]),
                           make_packet_receive_wire(std::move(there), endpoints[1], &paths[1]));
    if (wires.second->establish() || !wires.first->establish() || !wires.second->establish())
      throw std::runtime_error("the set-up took other steps");
    return wires;
  }

  bool chance(double share) { return share > 0 && random() < share * std::mt19937::max(); }

  std::mt19937 random;
  std::array<NicPaths, 2> paths;
  Nanoseconds now{1'000'000'000};
  std::array<Link, 2> links;  ///< By the endpoint that sends.
  std::array<std::shared_ptr<plugin::PacketEndpoint>, 2> endpoints;

 private:
  class Port final : public plugin::FramePort {
   public:
    Port(PacketNetwork& network, int side) : network_(network), side_(side) {}

    std::span<const plugin::Frame> receive() override {
      Link& link = network_.links[1 - side_];
      received_.clear();
      while (received_.size() < kBurst && network_.now >= link.stalled_until && !link.on_the_way.empty() &&
             link.on_the_way.begin()->first <= network_.now) {
        Bytes frame = std::move(link.on_the_way.extract(link.on_the_way.begin()).mapped());
        if (is_for_us(frame)) received_.push_back(std::move(frame));
      }
      frames_.assign(received_.begin(), received_.end());
      return frames_;
    }
    bool has_room() override { return !network_.chance(network_.links[side_].refused); }
    std::byte* add(std::size_t size) override { return added_.emplace_back(size).data(); }
    void transmit() override {
      for (Bytes& frame : std::exchange(added_, {})) network_.carry(network_.links[side_], std::move(frame));
    }

   private:
    bool is_for_us(const Bytes& frame) const {
      return frame.size() < mac.size() || frame[0] == std::byte{0xff} ||
             std::ranges::equal(std::as_bytes(std::span(mac)), std::span(frame).first(mac.size()));
    }

    PacketNetwork& network_;
    int side_;
    std::vector<Bytes> added_, received_;
    std::vector<plugin::Frame> frames_;
  };

  void carry(Link& link, Bytes frame) {
    constexpr std::size_t kTypeOfService = 15, kHopsLeft = 22, kSourcePort = 34;
    ++link.frames;
    const Nanoseconds queue = std::max(link.free_at - now, {});
    link.overflowed += queue > link.longest_queue ? 1 : 0;
    if (now < link.cut_until || queue > link.longest_queue || chance(link.lost)) return;
    if (queue > link.marking_queue && frame.size() > plugin::kArpBytes) frame[kTypeOfService] |= std::byte{3};
    link.free_at = now + queue + Nanoseconds{std::llround(link.nanoseconds_per_byte * frame.size())};
    Spine spine;
    if (!link.spines.empty() && frame.size() > plugin::kArpBytes) {
      spine = link.spines[mix(int(frame[kSourcePort]), int(frame[kSourcePort + 1])) % link.spines.size()];
      frame[kHopsLeft] = std::byte{61};
    }
    if (now < spine.dead_until) return;
    if (chance(link.corrupted)) {
      // The headers get half of the damage.
      for (unsigned flips = random() % 3; flips-- > 0;)
        frame[random() % std::min<std::size_t>(frame.size(), chance(0.5) ? 74 : 9999)] ^= std::byte{1}
                                                                                          << random() % 8;
      if (chance(0.2)) frame.resize(random() % frame.size());
    }
    const auto arrival = [&] {
      return link.free_at + link.delay + spine.delay + Nanoseconds{random() % (link.jitter.count() + 1)};
    };
    if (chance(link.doubled)) link.on_the_way.emplace(arrival() + link.jitter * 20, frame);
    link.on_the_way.emplace(arrival(), std::move(frame));
  }
};

}  // namespace echelon::testing
