#include "nccl-plugin/transport/packet/inflow.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace echelon::plugin {
namespace {

/// A GPU may poll the buffer for NCCL's flags, which end each 8 or 128 bytes. memcpy keeps no order.
void copy_with_flags_last(std::byte* to, Frame from) {
  constexpr std::size_t kLine = 128;
  constexpr std::size_t kEnd = 16;
  for (; from.size() >= kLine; from = from.subspan(kLine), to += kLine) {
    std::memcpy(to, from.data(), kLine - kEnd);
#ifdef __x86_64__
    std::atomic_signal_fence(std::memory_order_release);
#else
    std::atomic_thread_fence(std::memory_order_release);
#endif
    std::memcpy(to + kLine - kEnd, from.data() + kLine - kEnd, kEnd);
  }
  std::copy_n(from.data(), from.size(), to);
}

}  // namespace

bool Inflow::is_new(const Packet& packet) {
  const PacketHeader& header = packet.header;
  const std::uint32_t sequence = header.sequence;
  if (is_after(header.serial, highest_serial_)) highest_serial_ = header.serial;
  from_port_ = packet.from_port;
  marks_ += packet.met_congestion ? 1 : 0;
  is_owed_ = is_owed_ || header.kind == PacketKind::data_to_acknowledge || sequence != end_;
  if (sequence - next_ >= arrived_.size() || arrived_[sequence % arrived_.size()]) return false;
  arrived_[sequence % arrived_.size()] = true;
  if (!is_after(end_, sequence)) end_ = sequence + 1;
  for (; arrived_[next_ % arrived_.size()]; ++next_) arrived_[next_ % arrived_.size()] = false;
  return true;
}

Frame Inflow::acknowledge(PacketHeader& header, Bitmap& bitmap) {
  is_owed_ = false;
  header = {.kind = PacketKind::acknowledgement,
            .sequence = next_,
            .serial = highest_serial_,
            .offset_or_marks = marks_};
  const std::span used = std::span(bitmap).first((end_ - next_ + 7) / 8);
  std::ranges::fill(used, std::byte{0});
  for (std::uint32_t place = 0; place < end_ - next_; ++place) {
    if (arrived_[(next_ + place) % arrived_.size()]) used[place / 8] |= std::byte{1} << place % 8;
  }
  return used;
}

bool Inbox::land(const Packet& packet) {
  const std::uint16_t buffer = packet.header.buffer;
  const std::uint32_t size = packet.header.size_or_window;
  const std::uint32_t offset = packet.header.offset_or_marks;
  if (buffer >= landings_.size()) return false;
  Landing& landing = landings_[buffer];
  if (!landing.is_open || size > landing.room.size() || (landing.filled > 0 && size != landing.size) ||
      packet.payload.size() + std::max(offset, landing.filled) > size)
    return false;
  copy_with_flags_last(landing.room.data() + offset, packet.payload);
  landing.size = size;
  landing.filled += packet.payload.size();
  landing.is_open = landing.filled < size;
  if (!landing.is_open) complete.push_back({buffer, size});
  return true;
}

}  // namespace echelon::plugin
