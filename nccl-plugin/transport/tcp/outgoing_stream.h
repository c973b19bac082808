#pragma once

#include <deque>
#include <vector>

#include "nccl-plugin/transport/tcp/frames.h"
#include "nccl-plugin/transport/tcp/kernel_tcp.h"
#include "nccl-plugin/transport/tcp/pacer.h"

namespace echelon::plugin {

/// The writing end of a stream of chunks. If it keeps them until they are acknowledged, it can move to
/// another socket and write them again.
class OutgoingStream {
 public:
  /// `pacer` may be null.
  explicit OutgoingStream(Pacer* pacer) : pacer_(pacer) {}

  void keep_chunks() { keeps_chunks_ = true; }
  /// The socket's first byte will be that at acknowledged(). Returns the former socket.
  Socket move_to(Socket socket);
  Socket& socket() { return socket_; }

  /// Returns the position of its end.
  std::uint64_t push(const ChunkHeader& header, const std::byte* payload);
  void write(bool is_one_of_several);
  /// Asks the kernel, unless all is known to have arrived.
  void read_acknowledgements();
  /// Stops reading the caller's memory for the written chunk that ends there.
  void release(std::uint64_t end);

  /// Since the last call.
  Delivery take_delivery();

  std::uint64_t pushed() const { return pushed_; }
  std::uint64_t written() const { return written_; }
  std::uint64_t acknowledged() const { return acknowledged_; }

 private:
  struct Frame {
    ChunkHeader header;
    const std::byte* payload;
    std::uint64_t end;
    std::vector<std::byte> copy;

    std::size_t size() const { return sizeof header + header.length; }
  };

  std::size_t allowance(std::size_t wanted);
  bool header_goes_alone(const Frame& frame);
  void forget_up_to(std::uint64_t position);

  Socket socket_;
  RetransmitTimer timer_;
  Delivery taken_;  // Of this socket.
  Pacer* pacer_;
  bool keeps_chunks_ = false;
  std::deque<Frame> frames_;
  std::size_t written_frames_ = 0;  // At the front of `frames_`.
  std::uint64_t pushed_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t acknowledged_ = 0;
  Nanoseconds written_at_{0};
  std::size_t booked_bytes_ = 0;
  Nanoseconds booked_for_{0};
};

}  // namespace echelon::plugin
