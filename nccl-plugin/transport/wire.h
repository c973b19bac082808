#pragma once

// One end of a connection, as a transport offers it. A wire moves bytes; tagging and order are the core's.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/threads.h"
#include "nccl-plugin/tags/latest_operation.h"
#include "nccl-plugin/telemetry/link_meters.h"
#include "nccl-plugin/transport/control_messages.h"
#include "nccl-plugin/transport/control_socket.h"
#include "scheduler/operation/priority.h"

namespace echelon::plugin {

static_assert(std::endian::native == std::endian::little, "wire records are little-endian structs");

constexpr int kMostGroupedReceives = 8;
constexpr std::size_t kLargestMessage = std::size_t{1} << 30;
/// How many receives a connection can have open. NCCL needs 32.
constexpr std::uint32_t kReceiveSlots = 64;
constexpr std::uint32_t kReceiveBuffers = kReceiveSlots * kMostGroupedReceives;
/// How many ports one device can stand for.
constexpr std::size_t kMostRails = 4;

using Keys = std::array<std::uint32_t, kMostRails>;

/// Memory to be registered.
struct Range {
  void* data = nullptr;
  std::size_t size = 0;
  int kind = abi::kHostMemory;
  int dma_buf = -1;  ///< The caller closes it afterwards.
  std::uint64_t dma_buf_offset = 0;
};

/// A registered range. Transports that need no keys use this class as it is.
struct Memory {
  virtual ~Memory() = default;
  Keys local_keys{};
  Keys remote_keys{};
  bool is_on_a_gpu = false;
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
  std::uint32_t size = 0;
  std::int32_t tag = 0;
  std::uint32_t news = 0;  ///< For the learner: the receive's iteration, above the receiver's Votes.
  Keys keys{};
  std::uint32_t checksum = 0;  ///< For a transport that cannot otherwise tell when it has arrived.
};

/// Permission to send: one receive's buffers. Credits arrive in posting order.
struct Credit {
  std::uint32_t slot = 0;
  std::uint32_t count = 0;
  std::array<Target, kMostGroupedReceives> targets;

  std::size_t used_bytes() const { return offsetof(Credit, targets) + count * sizeof(Target); }
};

/// Part of a message. All chunks of a message go on one lane, which is a traffic class's own sockets, queue
/// pairs or stream of packets.
struct Chunk {
  Buffer message;
  Target target;
  std::uint32_t receive = 0;  ///< Counts credits, modulo 2^32. Slots are used in turn.
  std::uint32_t index = 0;    ///< Of the target within its credit.
  std::uint32_t offset = 0;
  std::uint32_t length = 0;
  std::uint64_t behind = 0;  ///< If its lane limits its size: about how many bytes wait after it.
  int lane = 0;
  bool confirm = false;   ///< It is done only once the peer has it, not when its memory is free.
  bool is_eager = false;  ///< It goes ahead of its credit, so its receive may not be posted yet.
  Priority priority;

  bool is_last() const { return offset + length == message.size; }
  /// Among all of the receiver's.
  std::uint32_t buffer() const { return receive % kReceiveSlots * kMostGroupedReceives + index; }
};

/// No call blocks, though closing may wait for finished sends to be handed to the kernel. Once it is
/// established, calls need `in_use`, except that memory may be registered from any thread, and that the
/// Watchdog's thread has the control socket and the keepalive.
class Wire {
 public:
  explicit Wire(Socket socket) : peer_(socket.peer()), own_control_socket_(std::move(socket)) {}
  virtual ~Wire() = default;

  /// Advances the set-up. True once the wire can be used.
  virtual bool establish() { return true; }
  virtual std::unique_ptr<Memory> register_memory(const Range& range) {
    if (range.kind != abi::kHostMemory)
      throw Failure(abi::Result::invalid_argument, "this transport can register only host memory");
    return std::make_unique<Memory>();
  }
  /// Stops using the caller's buffers.
  virtual void abort() noexcept = 0;

  /// Whether signs of life take the data's own network instead of the control socket. The sends of such a
  /// wire finish only once the peer has them, so nothing can arrive long after its peer has closed.
  virtual bool has_a_keepalive() const { return false; }
  /// Whether it fails by itself when its peer has ended, after delivering what was sent.
  virtual bool sees_the_end() const { return false; }
  /// Whether its sends end before they arrive, so that it must tell its meter of deliveries itself.
  virtual bool meters_itself() const { return false; }
  virtual void send_keepalive() {}
  /// Since the last call. Throws if the wire has broken.
  virtual bool heard_a_keepalive() { return false; }

  /// For what cannot wait until NCCL polls. It is called several times a second, and more often while
  /// control messages pass, on the Watchdog's thread.
  virtual void tend() {}

  /// Once it is established.
  virtual ControlSocket& control_socket() { return own_control_socket_; }
  const std::string& peer() const { return peer_; }

  bool owes_a_reply = false;  ///< Which only another poll will send, so no request may end yet.
  SpinLock in_use;
  ControlMessages control_messages;
  LatestOperation latest_operation;
  const std::shared_ptr<LinkMeter> meter = std::make_shared<LinkMeter>();  ///< Of a sending end.

 protected:
  /// The one over which the two ends are set up. It is then the control socket, unless the wire has another.
  Socket& socket() { return own_control_socket_.socket; }

 private:
  const std::string peer_;
  OwnControlSocket own_control_socket_;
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

  using Wire::Wire;
  /// Whether the receiving end can leave a chunk unread until its receive is posted.
  virtual bool takes_eager_chunks() const { return false; }
  /// The largest chunk that the lane takes now, in whole multiples of 128 bytes if it cuts any. May be 0.
  virtual std::uint32_t room(int /*lane*/) { return UINT32_MAX; }
  /// Chunks may wait for commit(), so that several share a system call or a doorbell.
  virtual void post(const Chunk& chunk) = 0;
  virtual void commit() = 0;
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
    /// The oldest flush is done.
    virtual void on_flushed() = 0;

   protected:
    ~Events() = default;
  };

  using Wire::Wire;
  virtual bool has_room() { return true; }
  virtual void offer(const Credit& credit) = 0;
  /// Begins to make what has arrived visible to the GPU. False if it already is.
  virtual bool flush(const Buffer& /*buffer*/) { return false; }
  /// Reports all that has happened before it throws.
  virtual void poll(Events& events) = 0;
};

/// A wire that pairs whole messages with their receives by itself, as NCCL's interface has it. A null
/// request means "call again", except from a flush, where it means "done".
class MessageWire : public Wire {
 public:
  using Wire::Wire;
  virtual void* send(const Buffer& buffer, void* step) = 0;
  virtual void* receive(std::span<const Buffer> buffers, void** steps) = 0;
  virtual void* flush(std::span<const Buffer> buffers) = 0;
  virtual bool test(void* request, int* sizes) = 0;
};

}  // namespace echelon::plugin
