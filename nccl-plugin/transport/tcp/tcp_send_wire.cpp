#include <algorithm>
#include <cstring>
#include <utility>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/transport/tcp/sending_lane.h"
#include "nccl-plugin/transport/tcp/tcp_end.h"
#include "nccl-plugin/transport/tcp/tcp_wires.h"

namespace echelon::plugin {
namespace {

class TcpSendWire final : public SendWire {
 public:
  TcpSendWire(Socket first, std::vector<Socket> further, TcpOptions options)
      : SendWire(std::move(first)),
        options_(std::move(options)),
        end_(options_.links, socket(), true, options_.paths),
        further_(std::move(further)) {}

  ~TcpSendWire() override {
    for (SendingLane& lane : lanes_) lane.tell(*meter);
  }

  bool establish() override {
    if (!end_.establish(socket())) return false;
    further_.insert(further_.begin(), std::move(socket()));
    for (Socket& socket : std::exchange(further_, {})) {
      const std::size_t index = lanes_.size();
      SendingLane& lane = lanes_.emplace_back(index, std::move(socket), options_.pacer, options_.paths);
      if (end_.has_paths()) lane.allow_paths({end_.path_token(), dial(index)}, end_.peer_address().host());
    }
    return true;
  }

  ControlSocket& control_socket() override { return end_.channel(); }

  void abort() noexcept override {
    for (SendingLane& lane : lanes_) lane.hang_up();
  }

  bool takes_eager_chunks() const override { return true; }
  bool meters_itself() const override { return true; }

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
    for (SendingLane& lane : lanes_) lane.tell(*meter);
    try {
      end_.tend(now());
      maintain(now());
    } catch (const Failure&) {
      return;  // The peer may just have closed. If it matters, the next poll finds the same.
    }
  }

 private:
  void maintain(Nanoseconds time) {
    const std::uint64_t moves = end_.has_paths() ? end_.channel().keep_to_a_working_path(time) : 0;
    bool has_failed = std::exchange(control_moves_, moves) != moves;
    for (SendingLane& lane : lanes_) has_failed = lane.maintain(time) || has_failed;
    if (!has_failed) return;
    for (SendingLane& lane : lanes_) lane.replace_idle_paths();
  }

  Redial::Dial dial(std::size_t lane) const {
    return [this, lane] {
      return Socket::connect(end_.peer_address(),
                             [&](const Socket& socket) { options_.configure(socket, lane); });
    };
  }

  void read_credits(Events& events) {
    if (!end_.channel().take_credits(frames_))
      throw peer_lost(peer(), "it closed the connection; its own log should say why");
    for (const std::byte* next = frames_.data(); next != frames_.data() + frames_.size();) {
      ControlHeader header{};
      std::memcpy(&header, next, sizeof header);
      next += sizeof header;
      Credit credit{credits_++ % kReceiveSlots, header.length / std::uint32_t{sizeof(OfferedBuffer)}};
      if (credit.count > kMostGroupedReceives) throw protocol_violation(peer(), "an impossible credit");
      for (std::size_t i = 0; i < credit.count; ++i) {
        OfferedBuffer offered{};
        std::memcpy(&offered, next + i * sizeof offered, sizeof offered);
        credit.targets[i] = {.size = offered.size, .tag = offered.tag, .news = offered.news};
      }
      next += header.length;
      events.on_credit(credit);
    }
  }

  const TcpOptions options_;
  TcpEnd end_;
  std::vector<Socket> further_;  // Until it is established.
  std::deque<SendingLane> lanes_;
  Nanoseconds maintained_at_{0};
  std::uint64_t control_moves_ = 0;
  std::vector<std::byte> frames_;
  std::uint32_t credits_ = 0;
};

}  // namespace

std::unique_ptr<SendWire> make_tcp_send_wire(Socket first, std::vector<Socket> further, TcpOptions options) {
  return std::make_unique<TcpSendWire>(std::move(first), std::move(further), std::move(options));
}

}  // namespace echelon::plugin
