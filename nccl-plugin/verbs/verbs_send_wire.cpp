#include <algorithm>
#include <atomic>

#include "nccl-plugin/verbs/endpoint.h"

namespace echelon::plugin {
namespace {

class VerbsSendWire final : public SendWire {
 public:
  VerbsSendWire(Socket lifeline, std::vector<Rail> rails, const VerbsSettings& settings,
                std::vector<Marking> markings)
      : SendWire(std::move(lifeline)),
        settings_(settings),
        end_(std::move(rails), settings, peer()),
        markings_(std::move(markings)),
        lanes_(markings_.size()) {}

  bool establish() override {
    if (!lifeline().read_rest(bytes_of(their_rails_), rails_heard_)) return false;
    if (queues_.empty()) create_queue_pairs();
    return end_.tell(lifeline()) && end_.hear(lifeline()) && end_.connect(markings_) &&
           lifeline().write_rest(bytes_of(their_rails_), readiness_told_);
  }

  std::unique_ptr<Memory> register_memory(const Range& range) override {
    return end_.register_memory(range, false);
  }
  void abort() noexcept override { end_.abort(); }
  bool has_a_pulse() const override { return true; }
  bool heard_a_pulse() override { return end_.heard_a_pulse(); }

  bool has_room(int lane) const override { return lanes_[lane].posted - lanes_[lane].done < kChunksPerLane; }

  void post(const Chunk& chunk) override {
    if (chunk.length > 0 && chunk.message.memory == nullptr)
      throw Failure(abi::Result::invalid_argument, "a send's buffer was not registered");
    Lane& lane = lanes_[chunk.lane];
    const std::uint32_t paths = end_.mine.paths;
    const std::uint32_t place = lane.posted++ % kChunksPerLane;
    if (chunk.message.size < least_striped_) {
      lane.unfinished[place] = 1;
      write(chunk, {lane.next_path, chunk.offset, chunk.length, place, false});
      if (chunk.is_last() && ++lane.next_path == paths) lane.next_path = 0;
      return;
    }
    lane.unfinished[place] = paths;
    const std::uint32_t stripe = (chunk.length / paths / kStripeAlignment + 1) * kStripeAlignment;
    for (std::uint32_t path = 0, done = 0; path < paths; ++path) {
      const std::uint32_t length = std::min(stripe, chunk.length - done);
      write(chunk, {path, chunk.offset + done, length, place, true});
      done += length;
    }
  }

  void commit() override {
    if (chained_ == 0) return;
    chained_ = 0;
    chained_for_->post(chain_[0]);
  }

  void poll(Events& events, bool credit_wanted) override {
    if (credit_wanted && take_a_credit(events)) return;
    for (std::size_t rail = 0; rail < queues_.size(); ++rail) {
      const auto failed = end_.poll(queues_[rail], rail, [&](const ibv_wc& done) { take(done, events); });
      if (failed) throw Failure(*failed);
    }
  }

 private:
  static constexpr std::uint32_t kChunksPerLane = 128;
  /// Its size, its payload and its immediate.
  static constexpr std::uint32_t kRequestsPerWrite = 3;
  /// LL128's flags rely on it.
  static constexpr std::uint32_t kStripeAlignment = 128;
  static constexpr std::size_t kLeastStripe = 8192;

  struct Lane {
    std::uint32_t posted = 0;
    std::uint32_t done = 0;
    std::uint32_t next_path = 0;
    std::array<std::uint8_t, kChunksPerLane> unfinished{};  // Each chunk's paths.
  };

  /// What one path carries of a chunk.
  struct Share {
    std::uint32_t path;
    std::uint32_t offset;
    std::uint32_t length;
    std::uint32_t place;
    bool is_striped;
  };

  void create_queue_pairs() {
    if (their_rails_ < 1 || their_rails_ > kMostRails)
      throw protocol_violation(peer(), "an impossible introduction");
    const std::size_t rails = std::max<std::size_t>(end_.rails(), their_rails_);
    const std::size_t paths = rails * std::min<std::size_t>(settings_.queue_pairs, kMostPaths / rails);
    if (rails > 1 || (paths > 1 && settings_.splits_messages)) least_striped_ = paths * kLeastStripe;
    if (settings_.adaptive_routing.value_or(!end_.port(0).is_roce()))
      largest_static_write_ = settings_.largest_static_write;

    constexpr std::uint32_t kDepth = kRequestsPerWrite * kChunksPerLane;
    queues_ = end_.add_queues(lanes_.size() * paths * kDepth);
    end_.add_lanes(lanes_.size(), paths, [&](std::size_t /*lane*/, std::size_t path) {
      ibv_cq* queue = queues_[end_.our_rail(path)];
      return ReliablePair::Queues{queue, queue, kDepth, 1};
    });
    end_.mine.top_marking = markings_[0];
  }

  /// False if the next one has not come.
  bool take_a_credit(Events& events) {
    std::atomic_signal_fence(std::memory_order_seq_cst);  // The NIC writes behind the compiler's back.
    const Credit& credit = end_.mailbox().credits[credits_ % kReceiveSlots];
    const std::uint32_t count = credit.count;
    if (count < 1 || count > kMostGroupedReceives || credit.slot != credits_ % kReceiveSlots) return false;
    for (const Target& target : std::span(credit.targets).first(count)) {
      if (target.checksum != checksum_of(target, count, credits_)) return false;
    }
    std::atomic_thread_fence(std::memory_order_acquire);
    ++credits_;
    events.on_credit(credit);
    return true;
  }

  /// The next request of the chain. One doorbell serves all that follow each other to a queue pair.
  ibv_send_wr& append(ibv_sge piece, std::uint64_t address, std::uint32_t key, unsigned flags) {
    ibv_send_wr& request = chain_[chained_];
    if (chained_ > 0) chain_[chained_ - 1].next = &request;
    request.next = nullptr;
    request.sg_list = &(pieces_[chained_++] = piece);
    request.num_sge = piece.length > 0 ? 1 : 0;
    request.opcode = IBV_WR_RDMA_WRITE;
    request.send_flags = piece.length > 0 ? flags : 0;
    request.wr.rdma = {address, key};
    return request;
  }

  void write(const Chunk& chunk, const Share& share) {
    ReliablePair& pair = end_.pair(chunk.lane, share.path);
    if (&pair != chained_for_ || chained_ + kRequestsPerWrite > chain_.size()) commit();
    chained_for_ = &pair;
    const std::size_t rail = end_.our_rail(share.path);
    const std::size_t far_rail = end_.their_rail(share.path);
    const auto size = static_cast<std::uint32_t>(chunk.message.size);

    if (chunk.is_last() && size >= Arrival::kSizeInMailbox && (!share.is_striped || share.path == 0)) {
      const std::uint32_t& entry = end_.mailbox().sizes[chunk.buffer()] = size;
      append(end_.piece(entry, rail),
             end_.theirs.mailbox + offsetof(Mailbox, sizes) + chunk.buffer() * sizeof size,
             end_.theirs.mailbox_keys[far_rail], pair.inline_flag(sizeof size));
    }
    ibv_send_wr* last = nullptr;
    if (share.length > 0) {
      const Memory& memory = *chunk.message.memory;
      last = &append({reinterpret_cast<std::uintptr_t>(chunk.message.data + share.offset), share.length,
                      memory.local_keys[rail]},
                     chunk.target.address + share.offset, chunk.target.keys[far_rail],
                     memory.is_on_a_gpu ? 0 : pair.inline_flag(share.length));
    }
    // Switches route only plain writes adaptively, so there the immediate travels alone.
    if (last == nullptr || (chunk.is_last() && share.length > largest_static_write_))
      last = &append({}, 0, 0, 0);
    if (chunk.is_last()) {
      last->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
      last->imm_data = std::bit_cast<std::uint32_t>(
          Arrival{std::min(size, Arrival::kSizeInMailbox), share.is_striped, chunk.buffer()});
    }
    last->wr_id = chunk.lane * kChunksPerLane + share.place;
    last->send_flags |= IBV_SEND_SIGNALED;
  }

  void take(const ibv_wc& completion, Events& events) {
    if (completion.opcode != IBV_WC_RDMA_WRITE)
      throw protocol_violation(peer(), "a write towards the sender");
    const auto index = static_cast<int>(completion.wr_id / kChunksPerLane);
    Lane& lane = lanes_[index];
    --lane.unfinished[completion.wr_id % kChunksPerLane];
    for (; lane.done != lane.posted && lane.unfinished[lane.done % kChunksPerLane] == 0; ++lane.done)
      events.on_chunk_done(index);
  }

  const VerbsSettings& settings_;
  Endpoint end_;
  std::vector<Marking> markings_;
  std::vector<Lane> lanes_;
  std::vector<ibv_cq*> queues_;
  std::uint32_t credits_ = 0;
  std::size_t least_striped_ = SIZE_MAX;
  std::uint32_t largest_static_write_ = UINT32_MAX;

  std::array<ibv_send_wr, 16> chain_{};
  std::array<ibv_sge, 16> pieces_{};
  std::size_t chained_ = 0;
  ReliablePair* chained_for_ = nullptr;

  std::uint8_t their_rails_ = 0;
  std::size_t rails_heard_ = 0;
  std::size_t readiness_told_ = 0;
};

}  // namespace

std::unique_ptr<SendWire> make_verbs_send_wire(Socket lifeline, std::vector<Rail> rails,
                                               const VerbsSettings& settings, std::vector<Marking> markings) {
  return std::make_unique<VerbsSendWire>(std::move(lifeline), std::move(rails), settings,
                                         std::move(markings));
}

}  // namespace echelon::plugin
