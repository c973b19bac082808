#include "nccl-plugin/transport/packet/packet_wires.h"

#include "nccl-plugin/transport/tcp/kernel_tcp.h"

namespace echelon::plugin {
namespace {

template <typename Role>
class PacketWire : public Role {
 public:
  PacketWire(Socket socket, std::shared_ptr<PacketEndpoint> endpoint, std::size_t buffers, NicPaths* paths)
      : Role(std::move(socket)),
        endpoint_(std::move(endpoint)),
        association_{Inbox(buffers), this->peer(), paths} {
    const auto lock = locked();
    endpoint_->enter(association_);
  }
  ~PacketWire() override { leave(); }

  void abort() noexcept override { leave(); }

  bool has_a_keepalive() const override { return true; }
  void send_keepalive() override {
    const auto lock = locked();
    endpoint_->send_keepalive(association_);
  }
  bool heard_a_keepalive() override {
    const auto lock = locked();
    throw_if_failed();
    return std::exchange(association_.was_heard, false);
  }

 protected:
  std::unique_lock<std::mutex> locked() const { return std::unique_lock(endpoint_->mutex()); }
  bool tell_peer() { return this->socket().write_rest(bytes_of(association_.mine), told_); }
  bool hear_peer() { return this->socket().read_rest(bytes_of(association_.theirs), heard_); }
  void throw_if_failed() const {
    if (association_.failure) throw Failure(*association_.failure);
  }

  std::shared_ptr<PacketEndpoint> endpoint_;
  Association association_;
  std::array<Credit, kReceiveSlots> credits_;

 private:
  void leave() noexcept {
    const auto lock = locked();
    endpoint_->leave(association_);
  }

  std::size_t told_ = 0;
  std::size_t heard_ = 0;
};

class PacketSendWire final : public PacketWire<SendWire> {
 public:
  PacketSendWire(Socket socket, std::shared_ptr<PacketEndpoint> endpoint, std::vector<int> dscps,
                 NicPaths* paths)
      : PacketWire(std::move(socket), std::move(endpoint), kReceiveSlots, paths), dscps_(std::move(dscps)) {}

  bool establish() override {
    if (!hear_peer()) return false;
    if (const auto lock = locked(); association_.out.empty()) {
      association_.mine.lanes = dscps_.size();
      association_.mine.top_dscp = dscps_[0];
      association_.round_trip = state_of(socket()).shortest_round_trip;
      for (std::uint32_t slot = 0; slot < kReceiveSlots; ++slot) await_credit(slot);
      endpoint_->connect(association_, dscps_, 1);
    }
    return tell_peer();
  }

  void post(const Chunk& chunk) override { posted_.push_back(chunk); }

  void commit() override {
    const auto lock = locked();
    for (const Chunk& chunk : posted_) {
      endpoint_->push(association_.out[chunk.lane], {{chunk.message.data + chunk.offset, chunk.length},
                                                     chunk.offset,
                                                     static_cast<std::uint32_t>(chunk.message.size),
                                                     static_cast<std::uint16_t>(chunk.buffer()),
                                                     chunk.priority});
    }
    posted_.clear();
    endpoint_->serve();
  }

  void poll(Events& events, bool /*credit_wanted*/) override {
    const auto lock = locked();
    endpoint_->serve();
    for (Association::Lane& lane : association_.out) {
      for (std::uint32_t done = lane.flow.take_done(); done > 0; --done) events.on_chunk_done(lane.index);
    }
    for (const auto [slot, size] : association_.inbox.complete) {
      if (size != credits_[slot].used_bytes()) throw protocol_violation(peer(), "an impossible credit");
      has_arrived_[slot] = true;
    }
    association_.inbox.complete.clear();
    for (; has_arrived_[next_slot_]; next_slot_ = (next_slot_ + 1) % kReceiveSlots) {
      events.on_credit(credits_[next_slot_]);
      await_credit(next_slot_);
    }
    throw_if_failed();
  }

 private:
  void await_credit(std::uint32_t slot) {
    has_arrived_[slot] = false;
    association_.inbox.open(slot, bytes_of(credits_[slot]));
  }

  std::vector<int> dscps_;
  std::vector<Chunk> posted_;
  std::bitset<kReceiveSlots> has_arrived_;
  std::uint32_t next_slot_ = 0;
};

class PacketReceiveWire final : public PacketWire<ReceiveWire> {
 public:
  PacketReceiveWire(Socket socket, std::shared_ptr<PacketEndpoint> endpoint, NicPaths* paths)
      : PacketWire(std::move(socket), std::move(endpoint), kReceiveBuffers, paths) {}

  bool establish() override {
    if (!tell_peer() || !hear_peer()) return false;
    const auto lock = locked();
    association_.sends_credits = true;
    endpoint_->connect(association_, std::array<int, 1>{association_.theirs.top_dscp},
                       association_.theirs.lanes);
    return true;
  }

  void offer(const Credit& credit) override {
    const auto lock = locked();
    // The slot's last credit was delivered. If it is repeated with these bytes, it is known by its number.
    Credit& stored = credits_[credit.slot] = credit;
    for (std::uint32_t index = 0; index < credit.count; ++index) {
      Target& target = stored.targets[index];
      association_.inbox.open(credit.slot * kMostGroupedReceives + index,
                              {reinterpret_cast<std::byte*>(std::exchange(target.address, 0)), target.size});
    }
    const Frame record = bytes_of(stored).first(credit.used_bytes());
    endpoint_->push(association_.out[0], {record, 0, static_cast<std::uint32_t>(record.size()),
                                          static_cast<std::uint16_t>(credit.slot)});
    endpoint_->serve();
  }

  void poll(Events& events) override {
    const auto lock = locked();
    endpoint_->serve();
    for (const auto [buffer, size] : association_.inbox.complete)
      events.on_message(buffer / kMostGroupedReceives, buffer % kMostGroupedReceives, size);
    association_.inbox.complete.clear();
    throw_if_failed();
  }
};

}  // namespace

std::unique_ptr<SendWire> make_packet_send_wire(Socket socket, std::shared_ptr<PacketEndpoint> endpoint,
                                                std::vector<int> dscps, NicPaths* paths) {
  return std::make_unique<PacketSendWire>(std::move(socket), std::move(endpoint), std::move(dscps), paths);
}

std::unique_ptr<ReceiveWire> make_packet_receive_wire(Socket socket, std::shared_ptr<PacketEndpoint> endpoint,
                                                      NicPaths* paths) {
  return std::make_unique<PacketReceiveWire>(std::move(socket), std::move(endpoint), paths);
}

}  // namespace echelon::plugin
