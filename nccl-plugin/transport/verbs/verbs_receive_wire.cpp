#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "base/clock.h"
#include "nccl-plugin/transport/verbs/endpoint.h"

namespace echelon::plugin {
namespace {

class VerbsReceiveWire final : public ReceiveWire {
 public:
  VerbsReceiveWire(Socket socket, std::vector<Rail> rails, const VerbsSettings& settings, bool may_recover)
      : ReceiveWire(std::move(socket)),
        settings_(settings),
        end_(std::move(rails), settings, peer(), may_recover) {
    for (std::size_t i = 0; i < refill_.size(); ++i)
      refill_[i] = {.wr_id = Endpoint::kReceive, .next = i + 1 < refill_.size() ? &refill_[i + 1] : nullptr};
  }

  bool establish() override {
    if (!socket().write_rest(bytes_of(end_.mine.rails), rails_told_) || !end_.hear(socket())) return false;
    if (end_.open_paths().empty()) create_queue_pairs();
    std::uint8_t ready = 0;
    return end_.connect(std::vector(end_.mine.lanes, marking())) && end_.tell(socket()) &&
           socket().read_rest(bytes_of(ready), readiness_heard_);
  }

  std::unique_ptr<Memory> register_memory(const Range& range) override {
    // NCCL may bring GPU memory whatever the device's properties say, as a topology file overrides them.
    if (range.kind != abi::kHostMemory && settings_.flushes) make_flushers();
    return end_.register_memory(range, true);
  }
  void abort() noexcept override { end_.abort(); }

  bool has_a_keepalive() const override { return !settings_.is_single_threaded; }
  bool heard_a_keepalive() override { return end_.heard_a_keepalive(); }
  void send_keepalive() override { is_a_keepalive_due_ = true; }

  bool has_room() override { return credits_ - retired_credits_ < kCreditDepth; }

  void offer(const Credit& credit) override {
    // The slot's last credit was delivered, or its receive could not have finished.
    Credit& stored = end_.mailbox().credits[credit.slot];
    stored.slot = credit.slot;
    stored.count = credit.count;
    for (std::uint32_t i = 0; i < credit.count; ++i) {
      stored.targets[i] = credit.targets[i];
      stored.targets[i].checksum = checksum_of(credit.targets[i], credit.count, credits_);
    }
    Path& path = *end_.path(0, 0);
    ibv_sge record = end_.piece(stored, path.rail, credit.used_bytes());
    credit_request_.sg_list = &record;
    credit_request_.wr.rdma = {end_.theirs.mailbox + offsetof(Mailbox, credits) + credit.slot * sizeof credit,
                               end_.theirs.mailbox_keys[path.far_rail]};
    credit_request_.send_flags =
        path.pair.inline_flag(record.length) | (++credits_ % kBatch == 0 ? IBV_SEND_SIGNALED : 0);
    if (!path.is_down) path.pair.post(credit_request_);
  }

  /// A read through the same NIC cannot pass that NIC's writes on their way to the GPU. A rail that has lost
  /// its paths has none on their way.
  bool flush(const Buffer& buffer) override {
    if (flushers_.empty()) return false;
    for (std::size_t rail = 0; rail < flushers_.size(); ++rail) {
      if (std::ranges::none_of(end_.open_paths(), [&](const Path* path) { return path->rail == rail; })) {
        ++flushers_[rail].unreported;
        continue;
      }
      ibv_sge sink = end_.piece(end_.mailbox().flushed, rail, 1);
      ibv_send_wr read{
          .sg_list = &sink, .num_sge = 1, .opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_SIGNALED};
      read.wr.rdma = {reinterpret_cast<std::uintptr_t>(buffer.data), buffer.memory->remote_keys[rail]};
      flushers_[rail].path->pair.post(read);
    }
    ++open_flushes_;
    return true;
  }

  void poll(Events& events) override {
    if (open_flushes_ > 0 || !unreported_.empty()) [[unlikely]]
      report_the_rest(events);
    for (Path* path : end_.open_paths()) poll(*path, [&](Arrival arrival) { take(arrival, events); });
  }

  void tend() override {
    end_.check_events();
    if (settings_.is_single_threaded) return;
    for (Path* path : end_.open_paths()) drain(*path);
    if (is_a_keepalive_due_.exchange(false)) keepalive();
    if (!end_.recovers()) return;
    for (; (control_message_ || (control_message_ = control_messages.receive())) &&
           follow(std::bit_cast<PathMessage>(*control_message_));
         control_message_.reset()) {
    }
    report_failures();
  }

 private:
  /// One credit in so many is signalled, and so many receives are posted at once.
  static constexpr std::uint32_t kBatch = 16;
  static constexpr std::uint32_t kCreditDepth = kReceiveSlots + 2 * kBatch;
  static constexpr std::uint32_t kReceiveDepth = kReceiveBuffers + kBatch;
  /// With room for a keepalive, all credits again, and a receive that is posted only to be flushed.
  static constexpr Path::Depth kDepth{kCreditDepth + kBatch + 3, kReceiveDepth + 1};

  static constexpr Nanoseconds kTimeToReplace = std::chrono::seconds(10);

  struct Flusher {
    std::unique_ptr<Path> path;
    std::uint32_t unreported = 0;  // Flushes that this rail has finished and another has not.
  };

  /// Of a message that comes on several paths.
  struct Parts {
    std::uint32_t arrived : 31 = 0;
    std::uint32_t has_the_last : 1 = 0;
  };

  Marking marking() const {
    Marking marking = end_.theirs.top_marking;
    marking.traffic_class = settings_.credit_traffic_class.value_or(marking.traffic_class);
    return marking;
  }

  void create_queue_pairs() {
    end_.add_lanes(end_.theirs.lanes, end_.theirs.paths, end_.theirs.rails, kDepth);
    for (Path* path : end_.open_paths()) fill(*path);
  }

  void make_flushers() {
    const std::lock_guard only_one(making_flushers_);
    if (!flushers_.empty()) return;
    std::vector<Flusher> made;
    for (std::size_t rail = 0; rail < end_.rails(); ++rail) {
      ReliablePair& pair = made.emplace_back(Flusher{end_.make_path(rail, {kReceiveSlots, 1})}).path->pair;
      while (!pair.connect(end_.mine.ports[rail], {pair.address().number}, marking(), "itself")) {
      }
    }
    const std::lock_guard lock(in_use);
    flushers_ = std::move(made);
  }

  void fill(Path& path) {
    for (std::uint32_t posted = 0; posted < kReceiveDepth; posted += kBatch) refill(path);
  }
  [[gnu::noinline]] void refill(Path& path) {
    if (!path.is_down) path.pair.post(refill_[0]);
  }

  template <typename Handler>
  bool poll(Path& path, Handler handle) {
    return end_.poll(path, [&](const ibv_wc& completion) {
      if (completion.opcode != IBV_WC_RECV_RDMA_WITH_IMM) return take_a_send(completion);
      if (++path.arrivals % kBatch == 0) refill(path);
      handle(std::bit_cast<Arrival>(completion.imm_data));
    });
  }

  /// Keeps the arrivals until NCCL polls.
  void drain(Path& path) {
    while (poll(path, [&](Arrival arrival) { unreported_.push_back(arrival); })) {
    }
  }

  void take_a_send(const ibv_wc& completion) {
    if (completion.opcode == IBV_WC_RDMA_WRITE) {
      retired_credits_ += kBatch;
    } else if (completion.opcode == IBV_WC_RDMA_READ) {
      pulsing_on_ = nullptr;
    } else {
      throw protocol_violation(peer(), "a send with no buffer");
    }
  }

  void take(Arrival arrival, Events& events) {
    const std::uint32_t buffer = arrival.buffer;
    std::uint32_t size = arrival.size;
    if (arrival.is_a_part) [[unlikely]] {
      Parts& parts = parts_[buffer];
      ++parts.arrived;
      if (size == Arrival::kLastPart) parts.has_the_last = true;
      const bool is_spread = size <= Arrival::kLastPart;
      if (is_spread && !parts.has_the_last) return;
      if (parts.arrived < (is_spread ? end_.mailbox().sizes[buffer].parts : end_.mine.paths)) return;
      parts = {};
      if (is_spread) size = Arrival::kSizeInMailbox;
    }
    events.on_message(buffer / kMostGroupedReceives, buffer % kMostGroupedReceives,
                      size == Arrival::kSizeInMailbox ? end_.mailbox().sizes[buffer].bytes : size);
  }

  [[gnu::noinline]] void report_the_rest(Events& events) {
    for (std::size_t index = 0; index < unreported_.size(); ++index) take(unreported_[index], events);
    unreported_.clear();
    for (Flusher& flusher : flushers_) {
      end_.poll(*flusher.path, [&](const ibv_wc& /*read*/) { ++flusher.unreported; });
      if (flusher.path->error) throw Failure(*flusher.path->error);
    }
    for (; open_flushes_ > 0 && std::ranges::all_of(flushers_, &Flusher::unreported); --open_flushes_) {
      for (Flusher& flusher : flushers_) --flusher.unreported;
      events.on_flushed();
    }
  }

  /// Each takes the next path, and waits for the one before. So a path that is cut ends in silence.
  void keepalive() {
    Path& path = *end_.path(0, keepalives_ % end_.mine.paths);
    if (pulsing_on_ != nullptr || path.is_down) return;
    ++keepalives_;
    pulsing_on_ = &path;
    ibv_sge own = end_.piece(end_.mailbox().own_keepalive, path.rail);
    ibv_sge theirs = end_.piece(end_.mailbox().peers_keepalive, path.rail);
    ibv_send_wr write = end_.to_mailbox(IBV_WR_RDMA_WRITE, own, offsetof(Mailbox, peers_keepalive), path);
    ibv_send_wr read = end_.to_mailbox(IBV_WR_RDMA_READ, theirs, offsetof(Mailbox, own_keepalive), path);
    write.next = &read;
    read.send_flags = IBV_SEND_SIGNALED;
    path.pair.post(write);
  }

  /// False means "call again".
  bool follow(const PathMessage& message) {
    constexpr std::size_t kMostSpares = 1024;
    if (message.lane >= end_.mine.lanes || message.index >= kMostPaths || spares_.size() > kMostSpares)
      throw protocol_violation(peer(), "an impossible message");
    if (message.kind == PathMessage::Kind::assign) return assign(message);
    if (message.kind == PathMessage::Kind::broken) {
      await_a_replacement(message);
      return true;
    }
    in_use.without([&] {
      message.kind == PathMessage::Kind::open ? open_a_spare(message)
                                              : static_cast<void>(spares_.erase(message.serial));
    });
    return true;
  }

  /// It takes milliseconds, and touches nothing that NCCL's thread does.
  void open_a_spare(const PathMessage& message) {
    PathMessage answer{PathMessage::Kind::refused, message.lane, message.index, 0, message.serial};
    if (std::unique_ptr<Path> path = connected_spare(message)) {
      answer.kind = PathMessage::Kind::opened;
      answer.pair = path->pair.address();
      spares_[message.serial] = std::move(path);
    }
    control_messages.send(answer);
  }

  /// Null if its port is down, or the device has no queue pair left.
  std::unique_ptr<Path> connected_spare(const PathMessage& message) {
    try {
      std::unique_ptr<Path> path = end_.make_path(message.route, kDepth);
      fill(*path);
      return end_.connect(*path, message.pair, marking()) ? std::move(path) : nullptr;
    } catch (const Failure&) {
      return nullptr;
    }
  }

  bool assign(const PathMessage& message) {
    if (message.serial != 0 ? !spares_.contains(message.serial) : message.index < end_.mine.paths)
      throw protocol_violation(peer(), "an impossible message");
    std::uint32_t arrivals = 0;
    if (Path* former = end_.path(message.lane, message.index)) {
      if (!fenced_for_) {
        fenced_for_.emplace();
        former->take_down();
        former->pair.post(refill_.back());
      }
      drain(*former);
      if (!former->has_flushed_a_receive) {
        if (*fenced_for_ < kTimeToReplace) return false;
        throw Failure(abi::Result::system_error,
                      end_.port(former->rail).device.summary + " does not take a queue pair down");
      }
      fenced_for_.reset();
      arrivals = former->arrivals;
      if (pulsing_on_ == former) pulsing_on_ = nullptr;
      time_left_.erase(former);
    }
    auto spare = spares_.extract(message.serial);
    std::unique_ptr<Path> former =
        end_.install(message.lane, message.index, spare ? std::move(spare.mapped()) : nullptr);
    if (spare)
      control_messages.send(PathMessage{
          PathMessage::Kind::assigned, message.lane, message.index, 0, message.serial, {}, arrivals});
    if (message.lane == 0 && message.index == 0) offer_all_again();
    in_use.without([&] { former.reset(); });
    return true;
  }

  /// Those that the sender has already are the same bytes.
  void offer_all_again() {
    Path& path = *end_.path(0, 0);
    ibv_sge all = end_.piece(end_.mailbox().credits, path.rail);
    ibv_send_wr write = end_.to_mailbox(IBV_WR_RDMA_WRITE, all, offsetof(Mailbox, credits), path);
    path.pair.post(write);
    retired_credits_ = credits_ / kBatch * kBatch;
  }

  /// Only the sender can replace a path. Time for which this thread was held up is not counted against it.
  void report_failures() {
    // After an outage, TCP can leave the control socket unused for two minutes.
    constexpr Nanoseconds kTimeToHear = std::chrono::seconds(130);
    constexpr Nanoseconds kLongestStep = std::chrono::milliseconds(250);
    const Nanoseconds time = now();
    const Nanoseconds step = std::min(time - std::exchange(reported_at_, time), kLongestStep);
    if (fenced_for_) *fenced_for_ += step;
    for (const Path* path : end_.open_paths()) {
      if (!path->error) continue;
      const auto [left, is_new] = time_left_.try_emplace(path, kTimeToHear);
      if (is_new)
        control_messages.send(
            PathMessage{PathMessage::Kind::broken, path->lane, path->index, 0, 0, {path->far_number}});
      if ((left->second -= step) < Nanoseconds{0}) throw Failure(*path->error);
    }
  }

  /// The sender has heard that a path is broken.
  void await_a_replacement(const PathMessage& message) {
    const auto left = time_left_.find(end_.path(message.lane, message.index));
    if (left != time_left_.end() && left->first->far_number == message.pair.number)
      left->second = kTimeToReplace;
  }

  const VerbsSettings& settings_;
  Endpoint end_;
  std::mutex making_flushers_;
  std::vector<Flusher> flushers_;
  std::uint32_t open_flushes_ = 0;
  std::array<ibv_recv_wr, kBatch> refill_{};
  std::array<Parts, kReceiveBuffers> parts_{};
  std::vector<Arrival> unreported_;
  ibv_send_wr credit_request_{.num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
  std::uint32_t credits_ = 0;
  std::uint32_t retired_credits_ = 0;
  std::size_t rails_told_ = 0;
  std::size_t readiness_heard_ = 0;

  std::atomic<bool> is_a_keepalive_due_{false};
  std::uint32_t keepalives_ = 0;
  const Path* pulsing_on_ = nullptr;

  std::optional<ControlMessages::Message> control_message_;  // The one that is being followed.
  std::optional<Nanoseconds> fenced_for_;  // While the path that it replaces is being taken down.
  std::map<std::uint32_t, std::unique_ptr<Path>> spares_;  // By serial.
  std::map<const Path*, Nanoseconds> time_left_;           // For each failed path, to be replaced.
  Nanoseconds reported_at_{0};
};

}  // namespace

std::unique_ptr<ReceiveWire> make_verbs_receive_wire(Socket socket, std::vector<Rail> rails,
                                                     const VerbsSettings& settings, const NicPaths* paths) {
  return std::make_unique<VerbsReceiveWire>(std::move(socket), std::move(rails), settings, paths != nullptr);
}

}  // namespace echelon::plugin
