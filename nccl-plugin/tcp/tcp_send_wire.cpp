#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/tcp/frames.h"
#include "nccl-plugin/tcp/retransmit_timer.h"
#include "nccl-plugin/tcp/tcp_wires.h"

namespace echelon::plugin {
namespace {

class TcpSendWire final : public SendWire {
 public:
  TcpSendWire(Socket lifeline, std::vector<Socket> sockets, Pacer* pacer)
      : SendWire(std::move(lifeline)), replies_from_(std::move(sockets.back())), pacer_(pacer) {
    sockets.pop_back();
    for (Socket& socket : sockets) lanes_.emplace_back().socket = std::move(socket);
  }

  void abort() noexcept override {
    for (Lane& lane : lanes_) lane.socket.hang_up();
  }

  /// On several lanes, a message could pass the one that still has its slot.
  bool takes_eager_chunks() const override { return lanes_.size() == 1; }

  void post(const Chunk& chunk) override {
    const ChunkHeader header{static_cast<std::uint8_t>(chunk.slot),
                             static_cast<std::uint8_t>(chunk.index),
                             chunk.confirm,
                             chunk.is_eager,
                             static_cast<std::uint32_t>(chunk.message.size),
                             chunk.offset,
                             chunk.length};
    lanes_[chunk.lane].frames.push_back({header, chunk.message.data + chunk.offset});
  }

  void commit() override {
    for (Lane& lane : lanes_) write_frames(lane);
  }

  void poll(Events& events, bool credit_wanted) override {
    const bool awaiting = retire_frames(events);
    if (awaiting || credit_wanted) {
      read_replies(events);
      retire_frames(events);
      replies_from_.throw_if_ended();
    }
    commit();
    retire_frames(events);
  }

 private:
  struct Frame {
    ChunkHeader header;
    std::byte* payload;
    std::size_t size() const { return sizeof header + header.length; }
  };

  struct Lane {
    Socket socket;
    RetransmitTimer timer;
    Nanoseconds written_at{0};
    std::deque<Frame> frames;
    std::size_t written_frames = 0;  // At the front of `frames`.
    std::size_t written_bytes = 0;   // Of the frame after those.
    std::uint32_t retired = 0;       // Chunks so far, modulo 2^32.
    std::size_t confirmed = 0;       // Frames at the front that the peer has.
    std::size_t booked_bytes = 0;
    Nanoseconds booked_for{0};
  };

  /// How many of `wanted` bytes the pacer lets the lane write now.
  std::size_t allowance(Lane& lane, std::size_t wanted) const {
    if (pacer_ == nullptr) return wanted;
    if (lane.booked_bytes == 0) {
      lane.booked_bytes = std::min(wanted, Pacer::kTurnBytes + sizeof(ChunkHeader));
      lane.booked_for = pacer_->book(lane.booked_bytes);
    }
    return now() >= lane.booked_for ? lane.booked_bytes : 0;
  }

  /// If the host's full queue refuses a socket's first packet, the kernel tries again only after 200 ms. A
  /// tiny packet still fits, and its acknowledgement brings the next try.
  static bool header_goes_alone(Lane& lane, const Frame& frame) {
    constexpr std::uint32_t kSmall = 1024;
    constexpr Nanoseconds kIdle = std::chrono::milliseconds(1);
    if (frame.header.length <= kSmall || lane.written_frames > 0) return false;
    const Nanoseconds time = now();
    return time - std::exchange(lane.written_at, time) > kIdle;
  }

  void write_frames(Lane& lane) const {
    while (lane.written_frames < lane.frames.size()) {
      Frame& frame = lane.frames[lane.written_frames];
      std::size_t allowed = allowance(lane, frame.size() - lane.written_bytes);
      if (allowed == 0) return;
      if (lane.written_bytes == 0 && header_goes_alone(lane, frame))
        allowed = std::min(allowed, sizeof frame.header);
      const std::size_t header_done = std::min(lane.written_bytes, sizeof frame.header);
      const std::size_t header_part = std::min(sizeof frame.header - header_done, allowed);
      const std::size_t written = lane.socket.write(
          std::array{iovec{bytes_of(frame.header).data() + header_done, header_part},
                     iovec{frame.payload + (lane.written_bytes - header_done), allowed - header_part}});
      if (pacer_ != nullptr) lane.booked_bytes -= written;
      lane.written_bytes += written;
      if (written < allowed) return;
      if (lane.written_bytes < frame.size()) continue;
      lane.timer.on_chunk_written(lane.socket);
      ++lane.written_frames;
      lane.written_bytes = 0;
    }
  }

  /// Reports the frames that are done. True if any other is outstanding.
  bool retire_frames(Events& events) {
    bool outstanding = false;
    for (std::size_t index = 0; index < lanes_.size(); ++index) {
      Lane& lane = lanes_[index];
      while (lane.written_frames > 0 && (lane.frames.front().header.confirm == 0 || lane.confirmed > 0)) {
        lane.frames.pop_front();
        --lane.written_frames;
        ++lane.retired;
        if (lane.confirmed > 0) --lane.confirmed;
        events.on_chunk_done(static_cast<int>(index));
      }
      outstanding = outstanding || !lane.frames.empty();
    }
    return outstanding;
  }

  void read_replies(Events& events) {
    buffered_ += replies_from_.read(&replies_[buffered_], replies_.size() - buffered_);
    std::size_t used = 0;
    while (const std::size_t size = take_reply({&replies_[0] + used, buffered_ - used}, events)) used += size;
    buffered_ -= used;
    std::memmove(replies_.data(), replies_.data() + used, buffered_);
  }

  /// Returns the size of the reply at the front, or 0 if it is not whole yet.
  std::size_t take_reply(std::span<const std::byte> bytes, Events& events) {
    Reply reply{};
    if (bytes.size() < sizeof reply) return 0;
    std::memcpy(&reply, bytes.data(), sizeof reply);
    if (reply.kind == ReplyKind::confirmation && reply.place < lanes_.size()) {
      Lane& lane = lanes_[reply.place];
      lane.confirmed = reply.count - lane.retired;
      if (lane.confirmed > lane.written_frames)
        throw protocol_violation(peer(), "it confirmed an unsent chunk");
      return sizeof reply;
    }
    if (reply.kind != ReplyKind::credit || reply.count > kMostGroupedReceives) {
      throw protocol_violation(peer(), "an unknown reply");
    }
    const std::size_t size = sizeof reply + reply.count * sizeof(OfferedBuffer);
    if (bytes.size() < size) return 0;
    Credit credit{reply.place, reply.count};
    for (std::size_t i = 0; i < reply.count; ++i) {
      OfferedBuffer offered{};
      std::memcpy(&offered, &bytes[sizeof reply + i * sizeof offered], sizeof offered);
      credit.targets[i] = {.size = offered.size, .tag = offered.tag, .news = offered.news};
    }
    events.on_credit(credit);
    return size;
  }

  std::deque<Lane> lanes_;
  Socket replies_from_;
  Pacer* pacer_;
  std::array<std::byte, 2048> replies_{};
  std::size_t buffered_ = 0;
};

}  // namespace

std::unique_ptr<SendWire> make_tcp_send_wire(Socket lifeline, std::vector<Socket> sockets, Pacer* pacer) {
  return std::make_unique<TcpSendWire>(std::move(lifeline), std::move(sockets), pacer);
}

}  // namespace echelon::plugin
