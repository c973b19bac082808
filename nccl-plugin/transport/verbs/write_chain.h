#pragma once

#include <algorithm>
#include <tuple>

#include "nccl-plugin/transport/verbs/endpoint.h"

namespace echelon::plugin {

/// What is kept of a chunk until it is done, so that it can go again.
struct Write {
  enum class Kind : std::uint8_t {
    whole,    ///< All of its message takes one path.
    striped,  ///< It is cut in equal parts for the paths that the connection began with.
    spread    ///< Its message's other chunks may take other paths.
  };

  const std::byte* message;
  const Memory* memory;
  std::uint64_t target;
  Keys keys;
  std::uint32_t size;
  std::uint32_t offset;
  std::uint32_t length;
  std::uint32_t parts;  ///< If it is spread: its message's chunks up to this one.
  std::uint16_t buffer;
  std::uint8_t place;
  Kind kind;
  bool is_measured;

  void set(const Chunk& chunk, std::uint32_t at) {
    message = chunk.message.data;
    memory = chunk.message.memory;
    target = chunk.target.address;
    keys = chunk.target.keys;
    size = chunk.message.size;
    offset = chunk.offset;
    length = chunk.length;
    buffer = chunk.buffer();
    place = at;
    kind = Kind::whole;
    is_measured = false;
  }
  bool is_last() const { return offset + length == size; }
  bool has_an_immediate() const { return is_last() || kind == Kind::spread; }
};

/// Turns writes into work requests. One doorbell serves all that follow each other to a queue pair.
class WriteChain {
 public:
  /// Its size, its payload and its immediate.
  static constexpr std::uint32_t kRequestsPerWrite = 3;

  explicit WriteChain(const Endpoint& end) : end_(end) {}

  /// Adds the path's share of it. A path that is down only counts it.
  [[gnu::always_inline]] void add(const Write& write, Path& path) {
    const bool has_an_immediate = write.has_an_immediate();
    if (&path != path_ || count_ + kRequestsPerWrite > requests_.size()) commit();
    path_ = &path;
    std::uint32_t offset = write.offset;
    std::uint32_t length = write.length;
    Arrival arrival{write.size, false, write.buffer};
    if (write.kind != Write::Kind::whole || write.size >= Arrival::kSizeInMailbox) [[unlikely]]
      std::tie(arrival, offset, length) = add_the_unusual(write, path);

    ibv_send_wr* last = nullptr;
    if (length > 0) {
      last = &append({reinterpret_cast<std::uintptr_t>(write.message + offset), length,
                      write.memory->local_keys[path.rail]},
                     write.target + offset, write.keys[path.far_rail],
                     write.memory->is_on_a_gpu ? 0 : path.pair.inline_flag(length));
    }
    // Switches route only plain writes adaptively, so there the immediate travels alone.
    if (last == nullptr || (length > largest_static_write && has_an_immediate)) last = &append({}, 0, 0, 0);
    if (has_an_immediate) {
      last->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
      last->imm_data = std::bit_cast<std::uint32_t>(arrival);
      ++path.arrivals;
    }
    last->wr_id = write.place;
    last->send_flags |= IBV_SEND_SIGNALED;
    ++path.posted;
  }

  void commit() {
    if (count_ == 0) return;
    count_ = 0;
    if (!path_->is_down) path_->pair.post(requests_[0]);
  }

  std::uint32_t largest_static_write = UINT32_MAX;

 private:
  /// Writes to the receiver's mailbox what an immediate cannot hold. Returns the immediate, and the offset
  /// and
  /// length of the path's share.
  [[gnu::noinline]] std::tuple<Arrival, std::uint32_t, std::uint32_t> add_the_unusual(const Write& write,
                                                                                      Path& path) {
    std::uint32_t offset = write.offset;
    std::uint32_t length = write.length;
    constexpr std::uint32_t kAlignment = 128;  // LL128's flags rely on it.
    Arrival arrival{std::min(write.size, Arrival::kSizeInMailbox), false, write.buffer};
    if (write.kind == Write::Kind::striped) {
      const std::uint32_t stripe = (length / end_.mine.paths / kAlignment + 1) * kAlignment;
      const std::uint32_t before = std::min(path.index * stripe, length);
      offset += before;
      length = std::min(stripe, length - before);
      arrival.is_a_part = true;
    }
    const bool is_one_of_several = write.kind == Write::Kind::spread && write.length < write.size;
    if (is_one_of_several)
      arrival = {write.is_last() ? Arrival::kLastPart : Arrival::kPart, true, write.buffer};
    if (write.is_last() && (is_one_of_several || write.size >= Arrival::kSizeInMailbox) &&
        (write.kind != Write::Kind::striped || path.index == 0)) {
      const MessageSize& entry = end_.mailbox().sizes[write.buffer] = {write.size, write.parts};
      append(end_.piece(entry, path.rail),
             end_.theirs.mailbox + offsetof(Mailbox, sizes) + write.buffer * sizeof entry,
             end_.theirs.mailbox_keys[path.far_rail], path.pair.inline_flag(sizeof entry));
    }
    return {arrival, offset, length};
  }

  ibv_send_wr& append(ibv_sge piece, std::uint64_t address, std::uint32_t key, unsigned flags) {
    ibv_send_wr& request = requests_[count_];
    if (count_ > 0) requests_[count_ - 1].next = &request;
    request.next = nullptr;
    request.sg_list = &(pieces_[count_++] = piece);
    request.num_sge = piece.length > 0 ? 1 : 0;
    request.opcode = IBV_WR_RDMA_WRITE;
    request.send_flags = piece.length > 0 ? flags : 0;
    request.wr.rdma = {address, key};
    return request;
  }

  const Endpoint& end_;
  std::array<ibv_send_wr, 16> requests_{};
  std::array<ibv_sge, 16> pieces_{};
  std::size_t count_ = 0;
  Path* path_ = nullptr;
};

}  // namespace echelon::plugin
