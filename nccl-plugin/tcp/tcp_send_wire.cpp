#include <algorithm>
#include <cstring>
#include <utility>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/tcp/sending_lane.h"
#include "nccl-plugin/tcp/tcp_wires.h"

namespace echelon::plugin {
namespace {

class TcpSendWire final : public SendWire {
 public:
  TcpSendWire(Socket lifeline, std::vector<Socket> sockets, TcpSending options)
      : SendWire(std::move(lifeline)),
        options_(std::move(options)),
        credits_from_(std::move(sockets.back())) {
    sockets.pop_back();
    for (Socket& socket : sockets)
      lanes_.emplace_back(lanes_.size(), std::move(socket), options_.pacer, options_.paths);
  }

  void abort() noexcept override {
    for (SendingLane& lane : lanes_) lane.hang_up();
  }

  bool takes_eager_chunks() const override { return true; }

  std::uint32_t room(int lane) override { return lanes_[lane].room(); }

  void post(const Chunk& chunk) override {
    const ChunkHeader header{chunk.receive, static_cast<std::uint16_t>(chunk.index),
                             chunk.confirm, static_cast<std::uint32_t>(chunk.message.size),
                             chunk.offset,  chunk.length};
    lanes_[chunk.lane].post(header, chunk.message.data + chunk.offset, chunk.behind);
  }

  void commit() override {
    for (SendingLane& lane : lanes_) lane.write();
  }

  void poll(Events& events, bool credit_wanted) override {
    constexpr Nanoseconds kMaintenance = std::chrono::milliseconds(2);
    for (std::size_t index = 0; index < lanes_.size(); ++index) {
      lanes_[index].write();
      for (std::size_t done = lanes_[index].retire(); done > 0; --done)
        events.on_chunk_done(static_cast<int>(index));
    }
    if (credit_wanted) read_credits(events);
    if (const Nanoseconds time = now(); time - maintained_at_ >= kMaintenance) {
      maintained_at_ = time;
      for (SendingLane& lane : lanes_) lane.check_for_the_end();
      maintain(time);
    }
  }

  /// Sends may finish before they arrive, and NCCL then stops polling.
  void tend() override {
    try {
      maintain(now());
    } catch (const Failure&) {
      return;  // The peer may just have closed. If it matters, the next poll finds the same.
    }
  }

 private:
  void maintain(Nanoseconds time) {
    bool has_failed = listener_ && maintain_the_credits_path(time);
    for (SendingLane& lane : lanes_) has_failed = lane.maintain(time) || has_failed;
    if (!has_failed) return;
    for (SendingLane& lane : lanes_) lane.replace_idle_paths();
  }

  /// A credit may be late only because its receive is. A byte the other way shows whether the path works.
  bool maintain_the_credits_path(Nanoseconds time) {
    constexpr Nanoseconds kFirstProbe = std::chrono::milliseconds(50);
    constexpr Nanoseconds kLongestPause = std::chrono::milliseconds(500);
    const bool is_missed = std::exchange(has_missed_a_credit_, false);
    if (is_missed && !missed_since_) missed_since_ = probed_at_ = time;
    is_probing_ = is_probing_ && unacknowledged_bytes(credits_from_) > 0;
    if (is_missed && !is_probing_ &&
        time - probed_at_ >= std::clamp(probed_at_ - *missed_since_, kFirstProbe, kLongestPause)) {
      credits_from_.write_if_possible(0);
      is_probing_ = true;
      probed_at_ = time;
      ++probes_;
    }
    if (!silence_.is_silent(credits_from_, probes_, is_probing_, time)) {
      redial_.cancel();
      return false;
    }
    std::optional<Socket> socket =
        redial_.advance(dial(0), {invitation_.token, position_, 0, kCreditStream}, time);
    if (!socket) return false;
    silence_.keep(std::exchange(credits_from_, std::move(*socket)), time);
    acknowledge_sooner(credits_from_);
    return true;
  }

  Redial::Dial dial(std::size_t lane) const {
    return [this, lane] {
      return Socket::connect(*listener_, [&](const Socket& socket) { options_.configure(socket, lane); });
    };
  }

  void accept_the_invitation() {
    if (options_.paths == nullptr || invitation_.port == 0 ||
        (fabric_with(invitation_.routers) == Fabric::one_path && !options_.paths->wanted))
      return;
    const Address peer = credits_from_.peer_address();
    listener_ = Address::from(peer.octets(), invitation_.port, peer.scope());
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane)
      lanes_[lane].allow_paths({invitation_.token, dial(lane)}, peer.host());
  }

  void read_credits(Events& events) {
    if (position_ < sizeof invitation_) {
      if (!credits_from_.read_rest(bytes_of(invitation_), position_)) return;
      accept_the_invitation();
    }
    const std::size_t read = credits_from_.read(&buffer_[buffered_], buffer_.size() - buffered_);
    credits_from_.throw_if_ended();
    has_missed_a_credit_ = read == 0;
    if (read == 0) return;
    missed_since_.reset();
    is_probing_ = false;
    position_ += read;
    buffered_ += read;
    std::size_t used = 0;
    while (const std::size_t size = take_credit({&buffer_[0] + used, buffered_ - used}, events)) used += size;
    buffered_ -= used;
    std::memmove(buffer_.data(), buffer_.data() + used, buffered_);
  }

  /// Returns the size of the credit at the front, or 0 if it is not whole yet.
  std::size_t take_credit(std::span<const std::byte> bytes, Events& events) {
    CreditHeader header{};
    if (bytes.size() < sizeof header) return 0;
    std::memcpy(&header, bytes.data(), sizeof header);
    if (header.count > kMostGroupedReceives) throw protocol_violation(peer(), "an impossible credit");
    const std::size_t size = sizeof header + header.count * sizeof(OfferedBuffer);
    if (bytes.size() < size) return 0;
    Credit credit{credits_++ % kReceiveSlots, header.count};
    for (std::size_t i = 0; i < header.count; ++i) {
      OfferedBuffer offered{};
      std::memcpy(&offered, &bytes[sizeof header + i * sizeof offered], sizeof offered);
      credit.targets[i] = {.size = offered.size, .tag = offered.tag, .news = offered.news};
    }
    events.on_credit(credit);
    return size;
  }

  const TcpSending options_;
  std::deque<SendingLane> lanes_;
  Nanoseconds maintained_at_{0};
  Invitation invitation_{};
  std::optional<Address> listener_;  // Once paths are allowed.

  Socket credits_from_;
  std::size_t position_ = 0;
  std::uint32_t credits_ = 0;
  std::array<std::byte, 2048> buffer_{};
  std::size_t buffered_ = 0;

  bool has_missed_a_credit_ = false;  // Since the last look at its path.
  std::optional<Nanoseconds> missed_since_;
  bool is_probing_ = false;
  Nanoseconds probed_at_{0};
  std::uint64_t probes_ = 0;
  SilenceWatch silence_;
  Redial redial_;
};

}  // namespace

std::unique_ptr<SendWire> make_tcp_send_wire(Socket lifeline, std::vector<Socket> sockets,
                                             TcpSending options) {
  return std::make_unique<TcpSendWire>(std::move(lifeline), std::move(sockets), std::move(options));
}

}  // namespace echelon::plugin
