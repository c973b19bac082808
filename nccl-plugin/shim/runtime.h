#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "nccl-plugin/connection/network.h"

namespace echelon::plugin {

/// The process's one instance of the plugin. It is never destroyed, because NCCL's threads can
/// outlive exit handlers and a forked child must not close its parent's connections. With no
/// connections it holds no thread, descriptor or device.
class Runtime {
 public:
  /// Reads the settings on first use, and throws InputError until they are valid.
  static Runtime& instance();

  const Settings& settings() const { return settings_; }
  /// The profiler half works whether or not the network was started.
  Tagger& tagger() { return tagger_; }

  /// What one of NCCL's init calls gives.
  struct Start {
    int net_version;
    abi::Logger logger;
    abi::ProfilerCallback callback = nullptr;
    std::uint64_t communicator = 0;
    int traffic_class = -1;
  };

  /// The first call chooses the transport and says so in the log.
  Network::Context open_context(const Start& start);
  /// From 2.28, NCCL counts the devices first thing after loading the plugin, and takes them all for physical
  /// ones. If it has kept the plugin, it goes straight to those that it knows, the fused ones too. Earlier
  /// releases always remember them.
  int count_devices();
  const Device& device(int index);
  std::optional<int> fuse(const std::vector<int>& members);
  void close_context(const Network::Context& context);
  /// For the versions of the interface that have no contexts: that of the latest init.
  Network::Context only_context();
  Network& network();

 private:
  Runtime() = default;
  void start_network(const Start& start);

  const Settings settings_ = Settings::from_environment();
  Tagger tagger_{settings_};
  std::mutex start_mutex_;
  int open_contexts_ = 0;
  std::atomic<bool> may_be_reloaded_{false};
  Network::Context only_context_;
  std::atomic<Network*> network_{nullptr};
};

}  // namespace echelon::plugin
