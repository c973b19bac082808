#pragma once

#include <bitset>
#include <vector>

#include "nccl-plugin/transport/packet/congestion.h"
#include "nccl-plugin/transport/packet/packets.h"

namespace echelon::plugin {

/// The receiving half of a reliable stream. It says which packets are new, so that none is written twice.
class Inflow {
 public:
  using Bitmap = std::array<std::byte, CongestionWindow::kLargest / 8>;

  bool is_new(const Packet& packet);
  bool owes_an_acknowledgement() const { return is_owed_; }
  /// Of the latest packet.
  std::uint16_t from_port() const { return from_port_; }
  /// The header lacks the association, the flow and the window. Returns the used part of the bitmap.
  Frame acknowledge(PacketHeader& header, Bitmap& bitmap);

 private:
  std::bitset<CongestionWindow::kLargest> arrived_;  // By sequence number, from next_ to end_.
  std::uint32_t next_ = kFirstNumber;
  std::uint32_t end_ = kFirstNumber;
  std::uint32_t highest_serial_ = kFirstNumber - 1;
  std::uint32_t marks_ = 0;
  std::uint16_t from_port_ = 0;
  bool is_owed_ = false;
};

/// The buffers that an end has open. Packets are copied straight to their place, in any order.
class Inbox {
 public:
  struct Message {
    std::uint16_t buffer;
    std::uint32_t size;
  };

  explicit Inbox(std::size_t buffers) : landings_(buffers) {}

  void open(std::size_t buffer, std::span<std::byte> room) { landings_.at(buffer) = {room, true}; }
  /// False if the packet fits no open buffer.
  bool land(const Packet& packet);

  std::vector<Message> complete;  ///< For the owner to take.

 private:
  struct Landing {
    std::span<std::byte> room;
    bool is_open = false;
    std::uint32_t size = 0;
    std::uint32_t filled = 0;
  };

  std::vector<Landing> landings_;
};

}  // namespace echelon::plugin
