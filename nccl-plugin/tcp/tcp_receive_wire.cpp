#include <algorithm>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/tcp/frames.h"
#include "nccl-plugin/tcp/tcp_wires.h"

namespace echelon::plugin {
namespace {

class TcpReceiveWire final : public ReceiveWire {
 public:
  TcpReceiveWire(Socket lifeline, std::vector<Socket> sockets)
      : ReceiveWire(std::move(lifeline)), replies_to_(std::move(sockets.back())) {
    sockets.pop_back();
    for (Socket& socket : sockets) lanes_.emplace_back().socket = std::move(socket);
  }

  bool sees_the_end() const override { return true; }
  bool settled() const override { return replies_.empty(); }

  void abort() noexcept override {
    for (Lane& lane : lanes_) lane.socket.hang_up();
    replies_to_.hang_up();
  }

  void offer(const Credit& credit) override {
    queue(Reply{ReplyKind::credit, static_cast<std::uint16_t>(credit.slot), credit.count});
    for (std::size_t i = 0; i < credit.count; ++i)
      queue(OfferedBuffer{credit.targets[i].size, credit.targets[i].tag, credit.targets[i].news});
    write_replies();
  }

  void poll(Events& events) override {
    for (std::size_t index = 0; index < lanes_.size(); ++index) {
      Lane& lane = lanes_[index];
      // Bounded, so that one fast sender cannot keep the thread from its other connections.
      for (int reads = 0; reads < kMostReadsPerPoll && read_more(lane, events); ++reads) {
      }
      if (lane.confirmation_due)
        queue(Reply{ReplyKind::confirmation, static_cast<std::uint16_t>(index), lane.chunks});
      lane.confirmation_due = false;
    }
    write_replies();
    // A sender that has finished closes every lane, and some may still hold data when the first ends.
    if (std::all_of(lanes_.begin(), lanes_.end(), [](const Lane& lane) { return lane.socket.ended(); })) {
      lanes_[0].socket.throw_if_ended();
    }
  }

 private:
  static constexpr int kMostReadsPerPoll = 16;

  struct Lane {
    Socket socket;
    ChunkHeader incoming{};  // Read along with the payload before it.
    std::size_t incoming_bytes = 0;
    ChunkHeader current{};
    std::span<std::byte> unfilled;
    std::uint32_t next_offset = 0;
    std::uint32_t chunks = 0;
    bool confirmation_due = false;
  };

  template <typename Record>
  void queue(Record record) {
    replies_.insert(replies_.end(), bytes_of(record).begin(), bytes_of(record).end());
  }

  void write_replies() {
    if (replies_.empty()) return;
    try {
      const auto written = static_cast<std::ptrdiff_t>(replies_to_.write(replies_.data(), replies_.size()));
      replies_.erase(replies_.begin(), replies_.begin() + written);
    } catch (const Failure&) {
      replies_.clear();  // The sender may have finished and gone. The lanes tell whether its data is whole.
    }
  }

  /// True if the socket may hold more.
  bool read_more(Lane& lane, Events& events) const {
    if (lane.incoming_bytes == sizeof lane.incoming) return begin_chunk(lane, events);
    const std::span header_rest = bytes_of(lane.incoming).subspan(lane.incoming_bytes);
    const std::size_t read = lane.socket.read(std::array{iovec{lane.unfilled.data(), lane.unfilled.size()},
                                                         iovec{header_rest.data(), header_rest.size()}});
    const std::size_t payload = std::min(read, lane.unfilled.size());
    lane.unfilled = lane.unfilled.subspan(payload);
    if (payload > 0 && lane.unfilled.empty()) finish_chunk(lane, events);
    lane.incoming_bytes += read - payload;
    return lane.incoming_bytes == sizeof lane.incoming && begin_chunk(lane, events);
  }

  /// False while the chunk has to wait for its receive.
  bool begin_chunk(Lane& lane, Events& events) const {
    const ChunkHeader& header = lane.incoming;
    if (header.is_eager != 0 && !events.is_awaited(header.slot)) return false;
    const bool continues = header.slot == lane.current.slot && header.index == lane.current.index &&
                           header.message_size == lane.current.message_size;
    if (header.offset != lane.next_offset || (header.offset > 0 && !continues) ||
        header.length > header.message_size - header.offset) {
      throw protocol_violation(peer(), "a chunk out of place");
    }
    lane.unfilled = {events.destination(header.slot, header.index, header.message_size) + header.offset,
                     header.length};
    lane.current = header;
    lane.incoming_bytes = 0;
    if (header.length == 0) finish_chunk(lane, events);
    return true;
  }

  static void finish_chunk(Lane& lane, Events& events) {
    const ChunkHeader& header = lane.current;
    ++lane.chunks;
    lane.confirmation_due = lane.confirmation_due || header.confirm != 0;
    lane.next_offset = header.offset + header.length;
    if (lane.next_offset < header.message_size) return;
    lane.next_offset = 0;
    events.on_message(header.slot, header.index, header.message_size);
  }

  std::vector<Lane> lanes_;
  Socket replies_to_;
  std::vector<std::byte> replies_;
};

}  // namespace

std::unique_ptr<ReceiveWire> make_tcp_receive_wire(Socket lifeline, std::vector<Socket> sockets) {
  return std::make_unique<TcpReceiveWire>(std::move(lifeline), std::move(sockets));
}

}  // namespace echelon::plugin
