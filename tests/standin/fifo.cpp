#include "tests/standin/fifo.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace echelon::standin {
namespace {

template <typename T>
std::atomic_ref<T> shared(void* address) {
  return std::atomic_ref<T>(*static_cast<T*>(address));
}

/// LL and LL128 cut data into lines, each of which ends in the number of its step.
struct Lines {
  std::size_t data;  // These are bytes of a line.
  std::size_t flag;
  std::size_t at_once;  // Lines are sent in multiples of this.

  std::size_t size() const { return data + flag; }
  std::size_t count_for(std::size_t bytes) const {
    return (bytes + at_once * data - 1) / (at_once * data) * at_once;
  }
  /// The part of a slice that a line holds.
  template <typename Byte>
  std::span<Byte> part_of(std::span<Byte> slice, std::size_t line) const {
    slice = slice.subspan(std::min(line * data, slice.size()));
    return slice.first(std::min(data, slice.size()));
  }
};

Lines lines_of(Protocol protocol) { return protocol == Protocol::ll ? Lines{4, 4, 2} : Lines{120, 8, 16}; }

}  // namespace

Fifo::Fifo(const DeviceAbi& abi, void* communicator, void* connection, Stride stride, bool receiving)
    : abi_(abi),
      stride_(stride),
      step_(*reinterpret_cast<std::uint64_t*>(abi.connection["step"].address(connection))),
      head_(abi.connection["head"].pointer<std::uint64_t>(connection)),
      tail_(abi.connection["tail"].pointer<std::uint64_t>(connection)),
      records_(abi.connection["connFifo"].pointer<std::byte>(connection)) {
  const int protocol = static_cast<int>(stride.protocol);
  buffer_ = reinterpret_cast<std::byte**>(abi.connection["buffs"].address(connection))[protocol];
  slot_bytes_ =
      reinterpret_cast<int*>(abi.communicator["buffSizes"].address(communicator))[protocol] / kSlots;
  if (stride.protocol != Protocol::simple) return;
  // The proxy starts each operation on a chunk boundary, and the skipped slots count as consumed.
  const std::uint64_t chunk = stride.steps_per_slice * stride.slices_per_chunk;
  step_ = (step_ + chunk - 1) / chunk * chunk;
  if (receiving) shared<std::uint64_t>(head_) = step_;
}

std::byte* Fifo::slot_data() const {
  constexpr std::uint64_t kPlacedByProxy = 1;
  if (stride_.protocol == Protocol::simple && records_ != nullptr &&
      abi_.slot["mode"].read(slot_record()) == kPlacedByProxy) {
    return buffer_ + abi_.slot["offset"].read(slot_record());
  }
  return buffer_ + step_ % kSlots * slot_bytes_;
}

// A shared connection's head starts at -8, so the sum wraps on purpose.
bool Fifo::has_room() const {
  return shared<std::uint64_t>(head_) + kSlots >= step_ + stride_.steps_per_slice;
}

void Fifo::push(std::span<const std::byte> data) {
  std::byte* slot = slot_data();
  std::byte* record = records_ != nullptr ? slot_record() : nullptr;
  std::size_t size = data.size();
  step_ += stride_.steps_per_slice;
  if (stride_.protocol == Protocol::simple) {
    std::copy(data.begin(), data.end(), slot);
  } else {
    const Lines lines = lines_of(stride_.protocol);
    const std::size_t count = lines.count_for(data.size());
    for (std::size_t index = 0; index < count; ++index, slot += lines.size()) {
      std::ranges::copy(lines.part_of(data, index), slot);
      std::atomic_thread_fence(std::memory_order_release);
      std::memcpy(slot + lines.data, &step_, lines.flag);
    }
    size = count * lines.size();
  }
  if (record != nullptr) shared<std::uint64_t>(abi_.slot["size"].address(record)) = size;
  if (stride_.protocol == Protocol::simple || (stride_.protocol == Protocol::ll128 && record != nullptr))
    shared<std::uint64_t>(tail_) = step_;
}

bool Fifo::pop(std::span<std::byte> data) {
  if (stride_.protocol == Protocol::simple) {
    if (shared<std::uint64_t>(tail_) < step_ + stride_.steps_per_slice) return false;
    std::copy_n(slot_data(), data.size(), data.begin());
  } else {
    // Like a GPU, this trusts the flags alone, and does not wait for the proxy to see a completion.
    const Lines lines = lines_of(stride_.protocol);
    const std::uint64_t flag = step_ + 1;
    const std::byte* slot = slot_data();
    for (std::size_t index = lines.count_for(data.size()); index-- > 0;) {
      const std::byte* line = slot + index * lines.size();
      if (std::memcmp(line + lines.data, &flag, lines.flag) != 0) return false;
      std::atomic_thread_fence(std::memory_order_acquire);
      const std::span part = lines.part_of(data, index);
      std::copy_n(line, part.size(), part.begin());
    }
  }
  step_ += stride_.steps_per_slice;
  shared<std::uint64_t>(head_) = step_;
  return true;
}

}  // namespace echelon::standin
