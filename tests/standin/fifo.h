#pragma once

#include <span>
#include <vector>

#include "tests/standin/device_abi.h"

namespace echelon::standin {

/// The GPU's end of one connection's eight-slot queue, for the length of one operation. The other
/// end is NCCL's proxy thread, or another GPU. No call waits.
class Fifo {
 public:
  struct Stride {
    Protocol protocol;
    int steps_per_slice = 1;
    int slices_per_chunk = 1;
  };

  Fifo(const DeviceAbi& abi, void* communicator, void* connection, Stride stride, bool receiving);

  std::size_t slot_bytes() const { return slot_bytes_; }
  bool has_room() const;
  void push(std::span<const std::byte> data);
  /// Fills `data` with the next slice, if all of it has arrived.
  bool pop(std::span<std::byte> data);

 private:
  static constexpr std::uint64_t kSlots = 8;

  std::byte* slot_record() const { return records_ + step_ % kSlots * abi_.slot.size; }
  std::byte* slot_data() const;

  const DeviceAbi& abi_;
  Stride stride_;
  std::uint64_t& step_;
  std::uint64_t* head_;
  std::uint64_t* tail_;
  std::byte* records_;  // Null between GPUs.
  std::byte* buffer_;
  std::size_t slot_bytes_;
};

}  // namespace echelon::standin
