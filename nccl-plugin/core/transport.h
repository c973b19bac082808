#pragma once

// What the core asks of a transport. A transport moves bytes; pairing, tagging and order are the core's.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nccl-plugin/socket/socket.h"
#include "scheduler/base/units.h"

namespace echelon::plugin {

static_assert(std::endian::native == std::endian::little, "wire records are little-endian structs");

constexpr int kMostGroupedReceives = 8;
constexpr std::size_t kLargestMessage = std::size_t{1} << 30;
/// How many receives a connection can have open. NCCL needs 32.
constexpr std::uint32_t kReceiveSlots = 64;

struct Device {
  std::string name;
  std::string pci_path;
  std::string summary;   ///< For the log.
  std::string identity;  ///< The same in every process of the host that uses it.
  std::uint64_t guid = 0;
  int port = 0;
  BitRate rate;
  int most_connections = 65536;
  Address listen_address;
};

/// A registered range. Transports that need no keys use this class as it is.
struct Memory {
  virtual ~Memory() = default;
  std::uint32_t local_key = 0;
  std::uint32_t remote_key = 0;
};

struct Buffer {
  std::byte* data = nullptr;
  std::size_t size = 0;
  int tag = 0;
  const Memory* memory = nullptr;
};

/// One posted buffer, as its sender learns of it.
struct Target {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
  std::int32_t tag = 0;
  std::uint32_t news = 0;  ///< For the learner: the receive's lap, above the receiver's Ballot.
};

/// Permission to send: one receive's buffers. Credits arrive in posting order.
struct Credit {
  std::uint32_t slot = 0;
  std::uint32_t count = 0;
  std::array<Target, kMostGroupedReceives> targets;
};

/// Part of a message. All chunks of a message go in order on one lane, which is a traffic class's
/// own socket or queue pair.
struct Chunk {
  Buffer message;
  Target target;
  std::uint32_t slot = 0;
  std::uint32_t index = 0;  ///< Of the target within its credit.
  std::uint32_t offset = 0;
  std::uint32_t length = 0;
  int lane = 0;
  bool confirm = false;  ///< It is done only once the peer has it, not when its memory is free.

  bool is_last() const { return offset + length == message.size; }
};

/// One end of a connection. No call blocks. One thread at a time uses it, except that memory may be
/// registered from another.
class Wire {
 public:
  virtual ~Wire() = default;
  /// Advances the set-up. True once the wire can be used.
  virtual bool establish() { return true; }
  virtual std::unique_ptr<Memory> register_memory(void* /*data*/, std::size_t /*size*/) {
    return std::make_unique<Memory>();
  }
  /// Stops using the caller's buffers and lets the peer know.
  virtual void abort() noexcept = 0;
  virtual const std::string& peer() const = 0;
};

class SendWire : public Wire {
 public:
  class Events {
   public:
    virtual void on_credit(const Credit& credit) = 0;
    /// The oldest chunk of the lane is done.
    virtual void on_chunk_done(int lane) = 0;

   protected:
    ~Events() = default;
  };

  virtual bool has_room(int lane) const = 0;
  virtual void post(const Chunk& chunk) = 0;
  /// Reports all that has happened before it throws.
  virtual void poll(Events& events, bool credit_wanted) = 0;
};

class ReceiveWire : public Wire {
 public:
  class Events {
   public:
    /// Where a message of this size goes. Throws unless that buffer is open and large enough.
    virtual std::byte* destination(std::uint32_t slot, std::uint32_t index, std::uint32_t size) = 0;
    virtual void on_message(std::uint32_t slot, std::uint32_t index, std::uint32_t size) = 0;

   protected:
    ~Events() = default;
  };

  virtual bool has_room() const = 0;
  virtual void offer(const Credit& credit) = 0;
  /// Reports all that has happened before it throws.
  virtual void poll(Events& events) = 0;
  /// False while the peer is owed a reply that only another poll() will send.
  virtual bool settled() const { return true; }
};

enum class TransportId : std::uint8_t { tcp = 1, verbs = 2 };

inline std::string name_of(TransportId id) {
  return id == TransportId::tcp ? "tcp" : id == TransportId::verbs ? "verbs" : "an unknown transport";
}

/// Thread-safe. Every connection begins as one or more TCP sockets whose peer has been verified.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual TransportId id() const = 0;
  virtual const std::vector<Device>& devices() const = 0;
  virtual int sockets_per_connection() const = 0;
  /// `traffic_class` is the one in the communicator's NCCL configuration, or -1.
  virtual std::unique_ptr<SendWire> open_send(int device, std::vector<Socket> sockets, int traffic_class) = 0;
  virtual std::unique_ptr<ReceiveWire> open_receive(int device, std::vector<Socket> sockets) = 0;
};

}  // namespace echelon::plugin
