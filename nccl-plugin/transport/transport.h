#pragma once

// What the core asks of a transport: its devices, and a wire for each connection.

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "nccl-plugin/transport/wire.h"
#include "scheduler/paths/nic_paths.h"

namespace echelon::plugin {

struct Device {
  std::string name;
  std::string pci_path;
  std::string summary;   ///< For the log.
  std::string identity;  ///< The same in every process of the host that uses it.
  std::uint64_t guid = 0;
  int port = 0;
  BitRate rate;
  bool has_a_true_rate = false;  ///< A virtual or shaped interface may claim any.
  double payload_share = 1;      ///< The most of that rate that headers can leave.
  Address listen_address;
  int transport_index = 0;   ///< The transport's own number for it.
  std::vector<int> members;  ///< The physical devices in a fused one; otherwise empty.

  // As in NCCL's properties.
  int memory_kinds = abi::kHostMemory;
  bool registration_is_global = false;
  bool force_flush = false;
  float latency_us = 0;
  int most_connections = 65536;
  int most_grouped_receives = kMostGroupedReceives;
  std::size_t largest_send = kLargestMessage;
  std::size_t largest_collective = kLargestMessage;
  std::int16_t rail = -1;
  std::int16_t plane = -1;

  bool reaches_gpus() const { return (memory_kinds & (abi::kCudaMemory | abi::kDmaBuf)) != 0; }
};

enum class TransportId : std::uint8_t { tcp = 1, verbs = 2, dpdk = 3, vendor = 4 };

std::string name_of(TransportId id);

/// What a transport keeps for a communicator. Before net version 11, there is one for all.
class Session {
 public:
  virtual ~Session() = default;
  virtual void set_attributes(void* /*attributes*/) {}
};

/// A connection whose peer has shown the token, ready to become a wire.
struct Opening {
  const Device& device;
  std::shared_ptr<Session> session;
  int traffic_class = -1;  ///< The one in the communicator's NCCL configuration, if any.
  Socket socket;
  std::vector<Socket> further_sockets;
  NicPaths* paths = nullptr;  ///< Null if the connection must keep the paths that it starts with.
};

/// Thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual TransportId id() const = 0;
  /// How many a connection begins with.
  virtual int sockets() const { return 1; }
  virtual std::shared_ptr<Session> open_session(std::uint64_t /*communicator*/, int /*traffic_class*/) {
    return std::make_shared<Session>();
  }
  /// A SendWire and a ReceiveWire, or else both are MessageWires.
  virtual std::unique_ptr<Wire> open_send(Opening opening) = 0;
  virtual std::unique_ptr<Wire> open_receive(Opening opening) = 0;

  int device_count() const;
  /// It lasts as long as the transport.
  const Device& device(int index) const;
  /// The index of a new device that stands for these physical ones. Empty if they cannot be fused.
  std::optional<int> fuse(const std::vector<int>& members);
  void forget_fusions();

 protected:
  /// For constructors.
  void add(Device device);
  /// Empty if this transport cannot fuse them.
  virtual std::optional<Device> make_fused(const std::vector<int>& /*members*/) { return std::nullopt; }
  const Device& physical(int index) const { return physical_.at(index); }

 private:
  std::deque<Device> physical_;
  mutable std::mutex mutex_;
  std::deque<Device> fused_;
  std::vector<const Device*> listed_fusions_;
};

}  // namespace echelon::plugin
