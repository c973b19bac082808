#pragma once

#include <deque>
#include <optional>

#include "tests/standin/fifo.h"

namespace echelon::standin {

/// One channel's share of a collective, a send or a receive, as a list of slices.
class Program {
 public:
  /// Take a slice from the previous rank and/or `input` (summing floats if both), then put it in
  /// `output` and/or pass it on.
  struct Slice {
    bool receive = false;
    const std::byte* input = nullptr;
    std::byte* output = nullptr;
    bool send = false;
    std::size_t size = 0;
  };

  std::optional<Fifo> from;
  std::optional<Fifo> to;
  std::deque<Slice> slices;

  /// Does the next slice if it can.
  bool advance();

 private:
  std::vector<std::byte> staged_;
};

/// One channel of a communicator, as its kernel sees it.
struct Channel {
  const DeviceAbi& abi;
  void* communicator;
  int index;

  Program collective(DeviceAbi::Function function, const void* work) const;
  /// Up to two programs, which run side by side.
  std::vector<Program> pair(const void* work) const;
  void* record() const;

 private:
  Fifo fifo(int peer, bool receiving, int connection, Fifo::Stride stride) const;
};

}  // namespace echelon::standin
