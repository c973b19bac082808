#include "tests/fuzz/wires.h"

#include <cstring>

#include "nccl-plugin/connection/handshake.h"
#include "nccl-plugin/connection/receiver.h"
#include "nccl-plugin/connection/sender.h"
#include "nccl-plugin/transport/tcp/tcp_end.h"
#include "nccl-plugin/transport/tcp/tcp_wires.h"
#include "nccl-plugin/transport/verbs/records.h"
#include "tests/support/packet_network.h"

namespace echelon::plugin {
namespace {

using testing::socket_pair;

/// Takes up to that many bytes off the front.
std::string_view take_bytes(std::string_view& input, std::size_t count) {
  const std::string_view taken = input.substr(0, count);
  input.remove_prefix(taken.size());
  return taken;
}

template <typename Record>
Record take_record(std::string_view& input) {
  Record record{};
  const std::string_view bytes = take_bytes(input, sizeof record);
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&record));
  return record;
}

/// Its length comes first.
std::string_view take_piece(std::string_view& input) {
  return take_bytes(input, take_record<std::uint8_t>(input));
}

template <typename Step>
bool succeeds(Step step) {
  try {
    step();
    return true;
  } catch (const Failure&) {
    return false;
  }
}

struct Core {
  Settings settings = [] {
    setenv("ECHELON_POLICY", "fair", 1);
    setenv("ECHELON_DSCP", "46,0", 1);
    return Settings::from_environment();
  }();
  Tagger tagger{settings};
  Gate nic{settings.gate, std::nullopt};
};

Core& core() {
  static Core& core = *new Core;
  return core;
}

Address loopback() { return Address::from(std::array<std::uint8_t, 4>{127, 0, 0, 1}, 0); }

/// Keeps a few requests open on buffers of their own, whose bounds the sanitizer knows.
class Busy {
 public:
  void keep(Sender& sender) {
    poll(sender, [&](Open& open) { return sender.send({open.first.data(), open.first.size()}, nullptr); });
  }
  void keep(Receiver& receiver) {
    poll(receiver, [&](Open& open) {
      return receiver.receive(std::array{Buffer{open.first.data(), open.first.size()},
                                         Buffer{open.second.data(), open.second.size(), 1}},
                              nullptr);
    });
  }

 private:
  struct Open {
    std::vector<std::byte> first{40}, second{3};
    Request* request = nullptr;
  };

  template <typename Begin>
  void poll(Connection& connection, Begin begin) {
    for (Open& open : open_) {
      if (open.request != nullptr && connection.test(*open.request, nullptr)) open = {};
      if (open.request == nullptr) open.request = begin(open);
    }
  }

  std::array<Open, 3> open_;
};

/// Feeds the input to two lanes and the control stream in pieces, so that records are cut anywhere.
template <typename MakeWire, typename MakeEnd>
void feed_lanes(std::string_view input, bool is_the_sender, MakeWire make_wire, MakeEnd make_end) {
  static const auto links = std::make_shared<ControlLinks>(loopback(), [](const Socket&) {});
  static Nanoseconds time{0};
  links->sweep(time += std::chrono::seconds(1));
  auto [first, far_first] = socket_pair();
  auto [second, far_second] = socket_pair();
  std::vector<Socket> further;
  further.push_back(std::move(second));
  auto wire = make_wire(std::move(first), std::move(further), TcpOptions{links});
  TcpEnd far(links, far_first, !is_the_sender, nullptr);
  for (bool is_near_up = false, is_far_up = false; !is_near_up || !is_far_up;) {
    is_near_up = is_near_up || wire->establish();
    is_far_up = is_far_up || far.establish(far_first);
  }
  Busy busy;
  auto end = make_end(std::move(wire));
  while (succeeds([&] { busy.keep(end); }) && !input.empty()) {
    const std::string_view piece = take_piece(input);
    (take_record<std::uint8_t>(input) % 4 == 3 ? far_second : far_first).write(piece.data(), piece.size());
    send(far.channel().descriptor(), piece.data(), piece.size(), MSG_NOSIGNAL);
  }
  shutdown(far.channel().descriptor(), SHUT_WR);  // The next input gets a new link.
}

void greet(std::string_view input) {
  static auto listener = std::optional<Listener>();
  if (!listener) listener.emplace(loopback(), TransportId::tcp, Seconds{60});
  const Address address = Address::from(loopback().octets(), listener->handle().port);
  for (int call = 0; call < 3 && !input.empty(); ++call) {
    std::string bytes(take_piece(input));
    if (call > 0 && bytes.size() >= sizeof(Greeting))
      std::memcpy(&bytes[offsetof(Identity, token)], listener->handle().identity.token.data(),
                  sizeof(Identity::token));
    const Socket caller = Socket::connect(address);
    const linger reset{1, 0};  // Or the ports would run out.
    setsockopt(caller.descriptor(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    caller.write(bytes.data(), bytes.size());
    if (!succeeds([&] { listener->advance(); })) return listener.reset();
  }
}

}  // namespace

void fuzz_set_up(std::string_view input) {
  const auto which = take_record<std::uint8_t>(input) % 3;
  succeeds([&] {
    if (which == 0) return greet(input);
    // It dials nobody until it is advanced.
    if (which == 1)
      return static_cast<void>(Dialer(take_record<Handle>(input), TransportId::tcp, 2, 0, core().settings));
    const Port port{.attributes = {.link_layer = take_record<std::uint8_t>(input)}};
    const auto theirs = take_record<Introduction>(input);
    for (std::size_t index = 0; theirs.is_possible() && index < std::size_t{theirs.lanes} * theirs.paths;
         ++index) {
      path_between(port, port.first_gid, theirs.ports.at(index % theirs.paths % theirs.rails),
                   theirs.top_marking, "there");
      static_cast<void>(theirs.pairs.at(index));
    }
  });
}

void fuzz_tcp_replies(std::string_view input) {
  feed_lanes(input, true, make_tcp_send_wire, [](std::unique_ptr<SendWire> wire) {
    return Sender(std::move(wire), core().nic, core().tagger, core().settings);
  });
}

void fuzz_tcp_chunks(std::string_view input) {
  feed_lanes(input, false, make_tcp_receive_wire, [](std::unique_ptr<ReceiveWire> wire) {
    return Receiver(std::move(wire), core().nic, core().tagger);
  });
}

void fuzz_packets(std::string_view input) {
  testing::PacketNetwork network(0, 576);
  const int side = take_record<std::uint8_t>(input) % 2;
  const PacketAddress usual{1, 1, 2U - side, 7, 576, 2};
  const auto theirs = take_record<std::uint8_t>(input) == 0xff ? take_record<PacketAddress>(input) : usual;
  auto [near, far] = socket_pair();
  far.write(&theirs, sizeof theirs);
  std::unique_ptr<SendWire> out;
  std::unique_ptr<ReceiveWire> in;
  if (side == 0) {
    out = make_packet_send_wire(std::move(near), network.endpoints[0], {46, 0}, &network.paths[0]);
  } else {
    in = make_packet_receive_wire(std::move(near), network.endpoints[1], &network.paths[1]);
  }
  if (!succeeds([&] { out ? out->establish() : in->establish(); })) return;
  PacketAddress ours;
  far.read(&ours, sizeof ours);

  Busy busy;
  std::optional<Sender> sender;
  std::optional<Receiver> receiver;
  if (out) sender.emplace(std::move(out), core().nic, core().tagger, core().settings);
  if (in) receiver.emplace(std::move(in), core().nic, core().tagger);
  const Mac mac = network.endpoints[side]->port().mac;
  std::vector<std::byte> frame(kArpBytes);
  write_arp(frame.data(), {false, {}, theirs.address, mac, ours.address});
  while (succeeds([&] { sender ? busy.keep(*sender) : busy.keep(*receiver); }) && !input.empty()) {
    network.links[1 - side].on_the_way.emplace(network.now, frame);
    const auto how = take_record<std::uint8_t>(input);
    network.now += Nanoseconds{1000LL << how / 12};
    auto header = how % 8 == 0 ? PacketHeader{} : take_record<PacketHeader>(input);
    const Frame bytes = std::as_bytes(std::span(take_piece(input)));
    frame.assign(bytes.begin(), bytes.end());
    if (how % 8 == 0) continue;
    // Small numbers stand for those that a connection begins with.
    header.association = ours.association;
    header.sequence += kFirstNumber;
    header.serial += kFirstNumber;
    frame.resize(kEthernetBytes + kPacketOverhead + bytes.size());
    write_packet(frame.data(), {{}, mac, theirs.address, ours.address, 1, ours.udp_port, 0}, header, bytes,
                 ours.secret);
  }
}

}  // namespace echelon::plugin
