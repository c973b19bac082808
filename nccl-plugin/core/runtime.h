#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "nccl-plugin/core/network.h"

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

  /// Chooses the transport and says so in the log. Later calls change nothing.
  void start_network(int net_version, abi::ProfilerCallback callback);
  Network& network();

 private:
  Runtime() = default;

  const Settings settings_ = Settings::from_environment();
  Tagger tagger_{settings_};
  std::mutex start_mutex_;
  std::atomic<Network*> network_{nullptr};
};

}  // namespace echelon::plugin
