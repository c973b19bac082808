#include "nccl-plugin/verbs/verbs_wires.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

namespace echelon::plugin {
namespace {

constexpr std::uint32_t kChunksPerLane = 128;
constexpr std::uint32_t kBuffers = kReceiveSlots * kMostGroupedReceives;

// An immediate holds a buffer's number above its message's size. A size that does not fit is
// written to the receiver's size table first.
constexpr int kSizeBits = 23;
constexpr std::uint32_t kSizeInTable = (1U << kSizeBits) - 1;
static_assert(kBuffers == 1U << (32 - kSizeBits));

/// Whole pages, since on old kernels a forked child loses every page that a registration touches.
struct alignas(4096) Mailbox {
  std::array<Credit, kReceiveSlots> credits;
  std::array<std::uint32_t, kBuffers> sizes;
};

template <typename T>
ibv_sge piece_of(const T& object, const Memory& memory, std::size_t size = sizeof(T)) {
  return {reinterpret_cast<std::uintptr_t>(&object), static_cast<std::uint32_t>(size), memory.local_key};
}

/// What both ends have in common. Set-up takes three messages: each end's introduction, then the
/// sender's word that its queue pairs can take a credit.
template <typename Role, bool kPeerWritesHere>
class VerbsWire : public Role {
 public:
  explicit VerbsWire(QueuePairs pairs)
      : mailbox_memory_(pairs.domain().register_memory(mailbox_.get(), sizeof(Mailbox), true)),
        pairs_(std::move(pairs)) {}

  const std::string& peer() const override { return pairs_.peer(); }
  void abort() noexcept override { pairs_.abort(); }
  std::unique_ptr<Memory> register_memory(void* data, std::size_t size) override {
    return pairs_.domain().register_memory(data, size, kPeerWritesHere);
  }

 protected:
  bool tell_peer() { return pairs_.socket().write_rest(bytes_of(mine_), told_); }
  bool hear_peer() { return pairs_.socket().read_rest(bytes_of(theirs_), heard_); }

  std::unique_ptr<Mailbox> mailbox_ = std::make_unique<Mailbox>();
  std::unique_ptr<Memory> mailbox_memory_;
  QueuePairs pairs_;  // Destroyed first, so that nothing writes to the mailbox afterwards.
  Introduction mine_;
  Introduction theirs_;
  bool connected_ = false;
  std::uint8_t ready_ = 1;
  std::size_t ready_moved_ = 0;

 private:
  std::size_t told_ = 0;
  std::size_t heard_ = 0;
};

class VerbsSendWire final : public VerbsWire<SendWire, false> {
 public:
  VerbsSendWire(QueuePairs pairs, std::vector<Marking> markings)
      : VerbsWire(std::move(pairs)), markings_(std::move(markings)), outstanding_(markings_.size()) {
    // A chunk may need a second request for its size.
    mine_ = pairs_.create(static_cast<int>(markings_.size()),
                          {.sends = 2 * kChunksPerLane, .receives = kReceiveSlots});
    mine_.top_marking = markings_[0];
    for (std::uint32_t slot = 0; slot < kReceiveSlots; ++slot) await_credit(slot);
  }

  bool establish() override {
    if (!tell_peer() || !hear_peer()) return false;
    if (!std::exchange(connected_, true)) pairs_.connect(theirs_, markings_);
    return pairs_.socket().write_rest(bytes_of(ready_), ready_moved_);
  }

  bool has_room(int lane) const override { return outstanding_[lane] < kChunksPerLane; }

  void post(const Chunk& chunk) override {
    if (chunk.length > 0 && chunk.message.memory == nullptr) {
      throw Failure(abi::Result::invalid_argument, "a send's buffer was not registered");
    }
    const std::uint32_t buffer = chunk.slot * kMostGroupedReceives + chunk.index;
    const auto size = static_cast<std::uint32_t>(chunk.message.size);
    ibv_sge payload{};
    if (chunk.length > 0)
      payload = piece_of(chunk.message.data[chunk.offset], *chunk.message.memory, chunk.length);
    ibv_send_wr write{.wr_id = static_cast<std::uint64_t>(chunk.lane),
                      .sg_list = &payload,
                      .num_sge = chunk.length > 0 ? 1 : 0,
                      .opcode = chunk.is_last() ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED};
    write.imm_data = htonl(buffer << kSizeBits | std::min(size, kSizeInTable));
    write.wr.rdma = {chunk.target.address + chunk.offset, chunk.target.key};
    ++outstanding_[chunk.lane];
    if (!chunk.is_last() || size < kSizeInTable) return pairs_.post_send(chunk.lane, write);

    mailbox_->sizes[buffer] = size;
    ibv_sge entry = piece_of(mailbox_->sizes[buffer], *mailbox_memory_);
    ibv_send_wr size_first{.next = &write, .sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
    size_first.wr.rdma = {theirs_.size_table + buffer * sizeof size, theirs_.size_table_key};
    pairs_.post_send(chunk.lane, size_first);
  }

  void poll(Events& events, bool /*credit_wanted*/) override {
    pairs_.poll([&](const ibv_wc& completion) {
      if (completion.opcode == IBV_WC_RECV) {
        events.on_credit(mailbox_->credits[completion.wr_id]);
        await_credit(completion.wr_id);
      } else if (completion.opcode == IBV_WC_RDMA_WRITE) {
        --outstanding_[completion.wr_id];
        events.on_chunk_done(static_cast<int>(completion.wr_id));
      } else {
        throw protocol_violation(peer(), "a write towards the sender");
      }
    });
  }

 private:
  void await_credit(std::uint64_t entry) {
    pairs_.post_receive(0, entry, bytes_of(mailbox_->credits[entry]), mailbox_memory_->local_key);
  }

  std::vector<Marking> markings_;
  std::vector<std::uint32_t> outstanding_;
};

class VerbsReceiveWire final : public VerbsWire<ReceiveWire, true> {
 public:
  VerbsReceiveWire(QueuePairs pairs, std::optional<int> traffic_class)
      : VerbsWire(std::move(pairs)), traffic_class_(traffic_class) {}

  bool establish() override {
    if (!hear_peer()) return false;
    if (!std::exchange(connected_, true)) connect();
    return tell_peer() && pairs_.socket().read_rest(bytes_of(ready_), ready_moved_);
  }

  bool has_room() const override { return credits_in_flight_ < kReceiveSlots; }

  void offer(const Credit& credit) override {
    // The slot's last credit was delivered, or its receive could not have finished.
    const Credit& stored = mailbox_->credits[credit.slot] = credit;
    ibv_sge record =
        piece_of(stored, *mailbox_memory_, offsetof(Credit, targets) + credit.count * sizeof(Target));
    ibv_send_wr send{
        .sg_list = &record, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    ++credits_in_flight_;
    pairs_.post_send(0, send);
  }

  void poll(Events& events) override {
    pairs_.poll([&](const ibv_wc& completion) {
      if (completion.opcode == IBV_WC_SEND) {
        --credits_in_flight_;
        return;
      }
      if (completion.opcode != IBV_WC_RECV_RDMA_WITH_IMM)
        throw protocol_violation(peer(), "a send with no buffer");
      const std::uint32_t buffer = ntohl(completion.imm_data) >> kSizeBits;
      const std::uint32_t size = ntohl(completion.imm_data) & kSizeInTable;
      events.on_message(buffer / kMostGroupedReceives, buffer % kMostGroupedReceives,
                        size == kSizeInTable ? mailbox_->sizes[buffer] : size);
      pairs_.post_receive(static_cast<int>(completion.wr_id), completion.wr_id);
    });
  }

 private:
  void connect() {
    const int lanes = theirs_.lanes;
    if (lanes < 1 || lanes > kMostTrafficClasses)
      throw protocol_violation(peer(), "an impossible introduction");
    mine_ = pairs_.create(lanes, {.sends = kReceiveSlots, .receives = kBuffers});
    mine_.size_table = reinterpret_cast<std::uintptr_t>(mailbox_->sizes.data());
    mine_.size_table_key = mailbox_memory_->remote_key;
    for (int lane = 0; lane < lanes; ++lane) {
      for (std::uint32_t i = 0; i < kBuffers; ++i) pairs_.post_receive(lane, lane);
    }
    Marking marking = theirs_.top_marking;
    marking.traffic_class = traffic_class_.value_or(marking.traffic_class);
    pairs_.connect(theirs_, std::vector(lanes, marking));
  }

  std::optional<int> traffic_class_;
  std::uint32_t credits_in_flight_ = 0;
};

}  // namespace

std::unique_ptr<SendWire> make_verbs_send_wire(QueuePairs pairs, std::vector<Marking> markings) {
  return std::make_unique<VerbsSendWire>(std::move(pairs), std::move(markings));
}

std::unique_ptr<ReceiveWire> make_verbs_receive_wire(QueuePairs pairs, std::optional<int> traffic_class) {
  return std::make_unique<VerbsReceiveWire>(std::move(pairs), traffic_class);
}

}  // namespace echelon::plugin
