#pragma once

#include <cstdio>
#include <memory>
#include <set>

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/telemetry/watched.h"

namespace echelon::plugin {

/// Writes this process's recording, if one is wanted. A failure or the limit of size ends it, with a message.
class Recorder {
 public:
  /// Calls' times count from `origin`, a reading of now().
  Recorder(const Settings& settings, Nanoseconds origin);

  void add(const Watched& operation);
  /// Hands what was added to the system, where it survives a kill. Keeps no descriptor.
  void flush();

 private:
  std::string folder_;  // Empty once it has stopped.
  Bytes room_;
  Recording::Process process_;
  std::string file_;
  std::string unwritten_;
  std::set<CommunicatorId> described_;
};

}  // namespace echelon::plugin
