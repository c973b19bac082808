#include <algorithm>
#include <atomic>
#include <mutex>

#include "nccl-plugin/verbs/endpoint.h"

namespace echelon::plugin {
namespace {

/// Credits and pulses complete on queues of their own, which either thread may reap. So the pulse goes on
/// while NCCL leaves the connection alone, and needs no queue pair to itself.
class VerbsReceiveWire final : public ReceiveWire {
 public:
  VerbsReceiveWire(Socket lifeline, std::vector<Rail> rails, const VerbsSettings& settings)
      : ReceiveWire(std::move(lifeline)), settings_(settings), end_(std::move(rails), settings, peer()) {
    for (std::size_t i = 0; i + 1 < refill_.size(); ++i) refill_[i].next = &refill_[i + 1];
  }

  bool establish() override {
    if (!lifeline().write_rest(bytes_of(end_.mine.rails), rails_told_) || !end_.hear(lifeline()))
      return false;
    if (arrivals_.empty()) create_queue_pairs();
    Marking marking = end_.theirs.top_marking;
    marking.traffic_class = settings_.credit_traffic_class.value_or(marking.traffic_class);
    for (std::size_t rail = 0; rail < flushers_.size(); ++rail) {
      ReliablePair& pair = *flushers_[rail].pair;
      if (!pair.connect(end_.mine.ports[rail], {pair.address().number}, marking, "itself")) return false;
    }
    std::uint8_t ready = 0;
    return end_.connect(std::vector(end_.mine.lanes, marking)) && end_.tell(lifeline()) &&
           lifeline().read_rest(bytes_of(ready), readiness_heard_);
  }

  std::unique_ptr<Memory> register_memory(const Range& range) override {
    return end_.register_memory(range, true);
  }
  void abort() noexcept override { end_.abort(); }

  bool has_a_pulse() const override { return true; }
  bool heard_a_pulse() override {
    reap_sends();
    return end_.heard_a_pulse();
  }

  /// Each takes the next path, and waits for the one before. So a path that is cut ends in silence.
  void send_pulse() override {
    if (is_pulsing_.exchange(true)) return;
    const std::size_t path = pulses_++ % end_.mine.paths;
    ibv_sge own = end_.piece(end_.mailbox().own_pulse, end_.our_rail(path));
    ibv_sge theirs = end_.piece(end_.mailbox().peers_pulse, end_.our_rail(path));
    ibv_send_wr write = end_.to_mailbox(IBV_WR_RDMA_WRITE, own, offsetof(Mailbox, peers_pulse), path);
    ibv_send_wr read = end_.to_mailbox(IBV_WR_RDMA_READ, theirs, offsetof(Mailbox, own_pulse), path);
    write.next = &read;
    read.send_flags = IBV_SEND_SIGNALED;
    end_.pair(0, path).post(write);
  }

  bool has_room() override {
    const auto is_full = [&] { return credits_ - retired_credits_ == kCreditDepth; };
    if (is_full()) reap_sends();
    return !is_full();
  }

  void offer(const Credit& credit) override {
    // The slot's last credit was delivered, or its receive could not have finished.
    Credit& stored = end_.mailbox().credits[credit.slot];
    stored.slot = credit.slot;
    stored.count = credit.count;
    for (std::uint32_t i = 0; i < credit.count; ++i) {
      stored.targets[i] = credit.targets[i];
      stored.targets[i].checksum = checksum_of(credit.targets[i], credit.count, credits_);
    }
    ibv_sge record = end_.piece(stored, 0, credit.used_bytes());
    ReliablePair& pair = end_.pair(0, 0);
    credit_request_.sg_list = &record;
    credit_request_.wr.rdma = {end_.theirs.mailbox + offsetof(Mailbox, credits) + credit.slot * sizeof credit,
                               end_.theirs.mailbox_keys[0]};
    credit_request_.send_flags =
        pair.inline_flag(record.length) | (++credits_ % kBatch == 0 ? IBV_SEND_SIGNALED : 0);
    pair.post(credit_request_);
  }

  /// A read through the same NIC cannot pass that NIC's writes on their way to the GPU.
  bool flush(const Buffer& buffer) override {
    for (std::size_t rail = 0; rail < flushers_.size(); ++rail) {
      ibv_sge sink = end_.piece(end_.mailbox().flushed, rail, 1);
      ibv_send_wr read{
          .sg_list = &sink, .num_sge = 1, .opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_SIGNALED};
      read.wr.rdma = {reinterpret_cast<std::uintptr_t>(buffer.data), buffer.memory->remote_keys[rail]};
      flushers_[rail].pair->post(read);
    }
    return !flushers_.empty();
  }

  void poll(Events& events) override {
    for (std::size_t rail = 0; rail < arrivals_.size(); ++rail) {
      const auto failed =
          end_.poll(arrivals_[rail], rail, [&](const ibv_wc& done) { take(done, rail, events); });
      if (!failed) continue;
      reap_sends();  // A failed credit is the cause of the receives' failure.
      throw Failure(*failed);
    }
  }

 private:
  /// One credit in so many is signalled, and so many receives are posted at once.
  static constexpr std::uint32_t kBatch = 16;
  static constexpr std::uint32_t kCreditDepth = kReceiveSlots + 2 * kBatch;
  static constexpr std::uint32_t kSendDepth = kCreditDepth + 2;
  static constexpr std::uint32_t kReceiveDepth = kReceiveBuffers + kBatch;

  struct Flusher {
    ReliablePair* pair;
    std::uint32_t unreported = 0;  // Flushes that this rail has finished and another has not.
  };

  void create_queue_pairs() {
    const std::size_t lanes = end_.theirs.lanes;
    const std::size_t paths = end_.theirs.paths;
    arrivals_ = end_.add_queues(lanes * paths * kReceiveDepth + kReceiveSlots);
    sent_ = end_.add_queues(kSendDepth);
    end_.add_lanes(lanes, paths, [&](std::size_t lane, std::size_t path) {
      const std::size_t rail = end_.our_rail(path);
      return ReliablePair::Queues{sent_[rail], arrivals_[rail], lane + path == 0 ? kSendDepth : 2,
                                  kReceiveDepth};
    });
    used_receives_.resize(lanes * paths);
    for (std::size_t index = 0; index < lanes * paths; ++index) {
      for (std::uint32_t posted = 0; posted < kReceiveDepth; posted += kBatch) refill(index);
    }
    for (std::size_t rail = 0; rail < end_.rails() && settings_.flushes; ++rail) {
      if (end_.port(0).device.reaches_gpus())
        flushers_.push_back({&end_.add_pair(rail, {arrivals_[rail], arrivals_[rail], kReceiveSlots, 1})});
    }
  }

  [[gnu::noinline]] void refill(std::size_t index) {
    for (ibv_recv_wr& request : refill_) request.wr_id = index;
    end_.pair(0, index).post(refill_[0]);
  }

  void take(const ibv_wc& completion, std::size_t rail, Events& events) {
    if (completion.opcode == IBV_WC_RDMA_READ) return note_flush(rail, events);
    if (completion.opcode != IBV_WC_RECV_RDMA_WITH_IMM)
      throw protocol_violation(peer(), "a send with no buffer");
    if (++used_receives_[completion.wr_id] % kBatch == 0) refill(completion.wr_id);
    const auto arrival = std::bit_cast<Arrival>(completion.imm_data);
    if (arrival.is_striped && ++stripes_[arrival.buffer] < end_.mine.paths) return;
    stripes_[arrival.buffer] = 0;
    events.on_message(
        arrival.buffer / kMostGroupedReceives, arrival.buffer % kMostGroupedReceives,
        arrival.size == Arrival::kSizeInMailbox ? end_.mailbox().sizes[arrival.buffer] : arrival.size);
  }

  void note_flush(std::size_t rail, Events& events) {
    ++flushers_[rail].unreported;
    if (!std::ranges::all_of(flushers_, &Flusher::unreported)) return;
    for (Flusher& flusher : flushers_) --flusher.unreported;
    events.on_flushed();
  }

  [[gnu::noinline]] void reap_sends() {
    const std::lock_guard lock(reaping_);
    for (std::size_t rail = 0; rail < sent_.size() && !send_failure_; ++rail) {
      send_failure_ = end_.poll(sent_[rail], rail, [&](const ibv_wc& completion) {
        if (completion.opcode == IBV_WC_RDMA_WRITE) retired_credits_ += kBatch;
        if (completion.opcode == IBV_WC_RDMA_READ) is_pulsing_ = false;
      });
    }
    if (send_failure_) throw Failure(*send_failure_);
  }

  const VerbsSettings& settings_;
  Endpoint end_;
  std::vector<ibv_cq*> arrivals_;
  std::vector<Flusher> flushers_;
  std::array<ibv_recv_wr, kBatch> refill_{};
  std::vector<std::uint32_t> used_receives_;
  std::array<std::uint8_t, kReceiveBuffers> stripes_{};
  ibv_send_wr credit_request_{.num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
  std::uint32_t credits_ = 0;
  std::uint32_t pulses_ = 0;
  std::size_t rails_told_ = 0;
  std::size_t readiness_heard_ = 0;

  std::mutex reaping_;
  std::vector<ibv_cq*> sent_;
  std::unique_ptr<Failure> send_failure_;
  std::atomic<std::uint32_t> retired_credits_{0};
  std::atomic<bool> is_pulsing_{false};
};

}  // namespace

std::unique_ptr<ReceiveWire> make_verbs_receive_wire(Socket lifeline, std::vector<Rail> rails,
                                                     const VerbsSettings& settings) {
  return std::make_unique<VerbsReceiveWire>(std::move(lifeline), std::move(rails), settings);
}

}  // namespace echelon::plugin
