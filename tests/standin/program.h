#pragma once

#include <deque>

#include "tests/standin/fifo.h"

namespace echelon::standin {

/// One channel's share of a collective, a send or a receive, as a list of slices.
class Program {
 public:
  /// Take a slice from each sender and/or `input`, summing floats, then put it in `output` and/or pass it
  /// to each receiver.
  struct Slice {
    bool receive = false;
    const std::byte* input = nullptr;
    std::byte* output = nullptr;
    bool send = false;
    std::size_t size = 0;
  };

  std::vector<Fifo> from;
  std::vector<Fifo> to;
  std::deque<Slice> slices;

  /// Does the next slice if it can.
  bool advance();

 private:
  bool gather(const Slice& slice);

  std::vector<std::byte> staged_;
  std::vector<std::byte> addend_;
  std::size_t gathered_ = 0;  // Senders whose slice is in the sum.
};

/// One channel of a communicator, as its kernel sees it.
struct Channel {
  const DeviceAbi& abi;
  void* communicator;
  int index;

  /// Both give up to two programs, which run side by side.
  std::vector<Program> collective(DeviceAbi::Function function, const void* work) const;
  std::vector<Program> pair(const void* work) const;
  void* record() const;

 private:
  std::vector<Program> tree(Protocol protocol, const void* work) const;
  Fifo fifo(int peer, bool receiving, int connection, Fifo::Stride stride) const;
};

}  // namespace echelon::standin
