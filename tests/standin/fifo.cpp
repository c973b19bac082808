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

/// The low-latency protocol sends words of four data bytes under a four-byte flag, in pairs.
std::size_t flagged_words(std::size_t bytes) { return (bytes + 7) / 8 * 2; }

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
  if (stride.protocol == Protocol::low_latency) return;
  // The proxy starts each operation on a chunk boundary, and the skipped slots count as consumed.
  const std::uint64_t chunk = stride.steps_per_slice * stride.slices_per_chunk;
  step_ = (step_ + chunk - 1) / chunk * chunk;
  if (receiving) shared<std::uint64_t>(head_) = step_;
}

std::byte* Fifo::slot_data() const {
  constexpr std::uint64_t kPlacedByProxy = 1;
  if (stride_.protocol == Protocol::simple && abi_.slot["mode"].read(slot_record()) == kPlacedByProxy) {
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
  const auto size = shared<std::uint64_t>(abi_.slot["size"].address(slot_record()));
  step_ += stride_.steps_per_slice;
  if (stride_.protocol == Protocol::simple) {
    std::copy(data.begin(), data.end(), slot);
    size = data.size();
    shared<std::uint64_t>(tail_) = step_;
    return;
  }
  const std::size_t words = flagged_words(data.size());
  for (std::size_t i = 0; i < words; ++i) {
    std::uint64_t word = step_ << 32;
    if (4 * i < data.size()) std::memcpy(&word, &data[4 * i], std::min<std::size_t>(4, data.size() - 4 * i));
    std::memcpy(slot + 8 * i, &word, 8);
  }
  size = 8 * words;
}

bool Fifo::pop(std::span<std::byte> data) {
  if (stride_.protocol == Protocol::simple) {
    if (shared<std::uint64_t>(tail_) < step_ + stride_.steps_per_slice) return false;
    std::copy_n(slot_data(), data.size(), data.begin());
  } else {
    // Like a GPU, this trusts the flags alone, and does not wait for the proxy to see a completion.
    std::byte* slot = slot_data();
    for (std::size_t i = flagged_words(data.size()); i-- > 0;) {
      const std::uint64_t word = shared<std::uint64_t>(slot + 8 * i).load(std::memory_order_acquire);
      if (word >> 32 != static_cast<std::uint32_t>(step_ + 1)) return false;
      if (4 * i < data.size())
        std::memcpy(&data[4 * i], &word, std::min<std::size_t>(4, data.size() - 4 * i));
    }
  }
  step_ += stride_.steps_per_slice;
  shared<std::uint64_t>(head_) = step_;
  return true;
}

}  // namespace echelon::standin
