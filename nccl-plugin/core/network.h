#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "nccl-plugin/core/handshake.h"
#include "nccl-plugin/core/nics.h"
#include "nccl-plugin/core/receiver.h"
#include "nccl-plugin/core/sender.h"

namespace echelon::plugin {

class Acceptor;

/// The chosen transport, a gate for each of its devices, and the making of connections. Thread-safe.
class Network {
 public:
  Network(std::unique_ptr<Transport> transport, const Settings& settings, Tagger& tagger);

  int device_count() const { return static_cast<int>(transport_->devices().size()); }
  const Device& device(int index) const;
  std::string summary() const;

  /// Fills NCCL's handle.
  std::unique_ptr<Acceptor> listen(int device, void* handle);
  /// Null means "call again with the same handle buffer".
  std::unique_ptr<Sender> connect(int device, void* handle, const abi::NetConfig* config);
  /// NCCL has no call to cancel a connect. This drops those begun with `config`, if given, and the overdue.
  void drop_abandoned(const abi::NetConfig* config);

 private:
  friend class Acceptor;

  struct Attempt {
    Dialer dialer;
    Nanoseconds began;
    const abi::NetConfig* config;
    std::unique_ptr<SendWire> wire;
  };

  void check_deadline(Nanoseconds began, const std::string& what) const;

  std::unique_ptr<Transport> transport_;
  const Settings& settings_;
  Tagger& tagger_;
  Nics nics_;

  std::mutex mutex_;
  std::map<std::uint64_t, std::unique_ptr<Attempt>> attempts_;  // Between calls to connect().
  std::uint64_t last_attempt_ = 0;
};

/// The listening end of one future connection.
class Acceptor {
 public:
  Acceptor(Network& network, int device);
  const Handle& handle() const { return listener_.handle(); }
  /// Null means "call again".
  std::unique_ptr<Receiver> accept();

 private:
  Network& network_;
  int device_;
  Listener listener_;
  std::optional<Nanoseconds> began_;
  std::unique_ptr<ReceiveWire> wire_;
};

}  // namespace echelon::plugin
