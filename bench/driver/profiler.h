#pragma once

#include <memory>

#include "bench/driver/plugin_library.h"
#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/abi/profiler.h"
#include "scheduler/operation/priority.h"

namespace echelon::driver {

using abi::kNewestProfilerVersion;

/// One communicator's dealings with a plugin's profiler half, in NCCL's order, through any version.
class Profiler {
 public:
  /// What NCCL passes along with a send or a receive.
  struct Step {
    Profiler* profiler;
    void* event;
    void* part = nullptr;  ///< The proxy operation that it is in.
  };

  static std::unique_ptr<Profiler> open(const PluginLibrary& library, int version, int ranks, int rank,
                                        std::uint64_t hash = 0);
  virtual ~Profiler() = default;

  /// `size` is one rank's share of an all-gather or a reduce-scatter. Returns the event.
  virtual void* announce(Operation operation, Bytes size, int peer) = 0;
  /// The proxy's events ahead of one message. `process` is the operation's owner; 0 for this one.
  virtual Step step(void* operation, bool is_send, int process) = 0;

  /// As under PXN, where the events come with the owner's context.
  virtual Step relay(void* context, void* operation, int process) = 0;
  virtual void* context() const = 0;
  /// Another message's, in the same proxy operation.
  virtual Step next_step(const Step& earlier, bool is_send) = 0;
  /// The step's proxy operation is over.
  virtual void finish(const Step& step) = 0;
  /// What is announced next is in one group.
  virtual void begin_group() = 0;
  /// What a plugin's net half is given to start an event under a Step.
  static abi::Result callback(void** event, int action, void* step, std::int64_t plugin_id, void* data);

 private:
  virtual abi::Result start_net_event(void** event, void* parent, std::int64_t plugin_id, void* data) = 0;
};

}  // namespace echelon::driver
