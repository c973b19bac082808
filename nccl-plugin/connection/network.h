#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "nccl-plugin/attribution/tagger.h"
#include "nccl-plugin/connection/connection.h"
#include "nccl-plugin/connection/handshake.h"
#include "nccl-plugin/connection/introduction.h"
#include "nccl-plugin/connection/nics.h"

namespace echelon::plugin {

class Acceptor;

/// The chosen transport, a gate for each of its devices, and the making of connections. Thread-safe.
class Network {
 public:
  /// On whose behalf a connection is made.
  struct Context {
    std::shared_ptr<Session> session;
    int traffic_class = -1;
  };

  Network(std::unique_ptr<Transport> transport, const Settings& settings, Tagger& tagger);

  Transport& transport() const { return *transport_; }
  std::string summary() const;

  /// Fills NCCL's handle.
  std::unique_ptr<Acceptor> listen(const Context& context, int device, void* handle);
  /// Null means "call again with the same handle buffer".
  std::unique_ptr<SendingEnd> connect(const Context& context, int device, void* handle);
  /// NCCL has no call to cancel a connect. This drops those begun for `session`, if given, and the overdue.
  void drop_abandoned(const Session* session);

 private:
  friend class Acceptor;

  struct Attempt {
    Dialer dialer;
    Nanoseconds began;
    const Session* session;
    std::optional<Introduction> introduction;
    std::unique_ptr<Wire> wire;
  };

  void check_deadline(Nanoseconds began, const std::string& what) const;
  std::unique_ptr<SendingEnd> make_sender(std::unique_ptr<Wire> wire, const Device& device);
  std::unique_ptr<ReceivingEnd> make_receiver(std::unique_ptr<Wire> wire, const Device& device);
  void watch(Connection& connection);

  std::unique_ptr<Transport> transport_;
  const Settings& settings_;
  Tagger& tagger_;
  Nics nics_;
  WhileHeld<Watchdog> watchdog_;

  std::mutex mutex_;
  std::map<std::uint64_t, std::unique_ptr<Attempt>> attempts_;  // Between calls to connect().
  std::uint64_t last_attempt_ = 0;
};

/// The listening end of one future connection.
class Acceptor {
 public:
  Acceptor(Network& network, Network::Context context, const Device& device);
  const Handle& handle() const { return listener_.handle(); }
  /// Null means "call again".
  std::unique_ptr<ReceivingEnd> accept();

 private:
  Network& network_;
  Network::Context context_;
  const Device& device_;
  Listener listener_;
  std::optional<Nanoseconds> began_;
  std::optional<Introduction> introduction_;
  std::unique_ptr<Wire> wire_;
};

}  // namespace echelon::plugin
