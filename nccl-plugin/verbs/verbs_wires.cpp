#include "nccl-plugin/verbs/verbs_wires.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

namespace echelon::plugin {
namespace {

constexpr std::uint32_t kChunksPerLane = 128;
constexpr std::uint32_t kLargestStaticWrite = 8192;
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
    // A chunk takes up to three requests: its payload, its size and its immediate.
    mine_ = pairs_.create(static_cast<int>(markings_.size()),
                          {.sends = 3 * kChunksPerLane, .receives = kReceiveSlots});
    mine_.top_marking = markings_[0];
    for (std::uint32_t slot = 0; slot < kReceiveSlots; ++slot) await_credit(slot);
  }

  bool establish() override {
    return tell_peer() && hear_peer() && pairs_.connect(theirs_, markings_) &&
           pairs_.socket().write_rest(bytes_of(ready_), ready_moved_);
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
    std::array<ibv_send_wr, 3> chain{};
    std::size_t length = 0;
    const auto add_write = [&](ibv_sge* piece, std::uint64_t address, std::uint32_t key) {
      ibv_send_wr& write = chain[length++];
      write = {.sg_list = piece, .num_sge = piece != nullptr ? 1 : 0, .opcode = IBV_WR_RDMA_WRITE};
      write.wr.rdma = {address, key};
      if (length > 1) chain[length - 2].next = &write;
    };

    ibv_sge size_entry = piece_of(mailbox_->sizes[buffer], *mailbox_memory_);
    if (chunk.is_last() && size >= kSizeInTable) {
      mailbox_->sizes[buffer] = size;
      add_write(&size_entry, theirs_.size_table + buffer * sizeof size, theirs_.size_table_key);
    }
    add_write(chunk.length > 0 ? &payload : nullptr, chunk.target.address + chunk.offset, chunk.target.key);
    if (chunk.is_last()) {
      // Switches route only plain writes adaptively, so there the immediate travels alone.
      if (chunk.length > kLargestStaticWrite && pairs_.routes_adaptively()) add_write(nullptr, 0, 0);
      chain[length - 1].opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
      chain[length - 1].imm_data = htonl(buffer << kSizeBits | std::min(size, kSizeInTable));
    }
    chain[length - 1].wr_id = static_cast<std::uint64_t>(chunk.lane);
    chain[length - 1].send_flags = IBV_SEND_SIGNALED;
    ++outstanding_[chunk.lane];
    pairs_.post_send(chunk.lane, chain[0]);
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
    if (mine_.lanes == 0) create_queue_pairs();
    Marking marking = theirs_.top_marking;
    marking.traffic_class = traffic_class_.value_or(marking.traffic_class);
    return pairs_.connect(theirs_, std::vector(mine_.lanes, marking)) && tell_peer() &&
           pairs_.socket().read_rest(bytes_of(ready_), ready_moved_);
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
  void create_queue_pairs() {
    const int lanes = theirs_.lanes;
    if (lanes < 1 || lanes > kMostTrafficClasses)
      throw protocol_violation(peer(), "an impossible introduction");
    mine_ = pairs_.create(lanes, {.sends = kReceiveSlots, .receives = kBuffers});
    mine_.size_table = reinterpret_cast<std::uintptr_t>(mailbox_->sizes.data());
    mine_.size_table_key = mailbox_memory_->remote_key;
    for (int lane = 0; lane < lanes; ++lane) {
      for (std::uint32_t i = 0; i < kBuffers; ++i) pairs_.post_receive(lane, lane);
    }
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
