#pragma once

// NCCL's profiler plugin interface, versions 1 to 7: the events that tagging reads.

#include "nccl-plugin/abi/common.h"

namespace echelon::abi {

constexpr int kNewestProfilerVersion = 7;

constexpr int kGroupEvent = 0x1;
constexpr int kCollectiveEvent = 0x2;
constexpr int kPointToPointEvent = 0x4;
constexpr int kProxyOperationEvent = 0x8;
constexpr int kProxyStepEvent = 0x10;
constexpr int kProxyControlEvent = 0x20;
constexpr int kKernelEvent = 0x40;
constexpr int kNetPluginEvent = 0x80;
constexpr int kGroupCallEvent = 0x100;
constexpr int kCollectiveCallEvent = 0x200;
constexpr int kPointToPointCallEvent = 0x400;
constexpr int kLaunchEvent = 0x800;
constexpr int kKernelPhaseEvent = 0x8000;

/// The state recorded just before each send: on the proxy operation to version 3, then on the step.
constexpr int kOperationAboutToSend = 1;
constexpr int kStepAboutToSend = 20;

/// Version 1 numbers functions and types; later versions spell them.
template <int V>
using Label = std::conditional_t<V == 1, std::uint8_t, const char*>;

template <int V>
struct CollectiveEvent {
  [[no_unique_address]] Only<(V <= 3), const char*, 0> communicator_name;
  [[no_unique_address]] Only<(V <= 3), std::uint64_t, 1> communicator_hash;
  std::uint64_t sequence;
  Label<V> function;
  const void* input;
  void* output;
  std::size_t count;
  int root;
  Label<V> data_type;
  [[no_unique_address]] Only<V == 1, std::uint32_t, 2> reduction;
  [[no_unique_address]] Only<(V <= 2), std::size_t, 3> traffic_bytes;
  std::uint8_t channels;
  std::uint8_t warps;
  Label<V> algorithm;
  Label<V> protocol;
  [[no_unique_address]] Only<V == 1, int, 4> uses_collnet;
  [[no_unique_address]] Only<V == 1, int, 5> uses_nvls;
  [[no_unique_address]] Only<(V >= 5), void*, 6> group;
  [[no_unique_address]] Only<(V >= 7), const char*, 7> kernel;
  [[no_unique_address]] Only<(V >= 7), bool, 8> is_symmetric;
  [[no_unique_address]] Only<(V >= 7), std::uint64_t, 9> user_tag;
};

template <int V>
struct PointToPointEvent {
  [[no_unique_address]] Only<(V <= 3), const char*, 0> communicator_name;
  [[no_unique_address]] Only<(V <= 3), std::uint64_t, 1> communicator_hash;
  Label<V> function;
  void* buffer;
  Label<V> data_type;
  std::size_t count;
  int peer;
  [[no_unique_address]] Only<(V >= 4), std::uint8_t, 2> channels;
  [[no_unique_address]] Only<(V >= 5), void*, 3> group;
  [[no_unique_address]] Only<(V >= 7), std::uint64_t, 4> user_tag;
};

struct ProxyOperationEvent {
  int process;  ///< Under PXN, the process that the parent and the context belong to.
  std::uint8_t channel;
  int peer;
  int steps;
  int chunk_bytes;
  int is_send;
};

struct NetPluginEvent {
  std::int64_t plugin_id;
  void* data;
};

template <int V>
struct Event {
  std::conditional_t<(V >= 5), std::uint64_t, std::uint8_t> type;
  void* parent;
  int rank;
  union {
    CollectiveEvent<V> collective;
    PointToPointEvent<V> point_to_point;
    ProxyOperationEvent proxy_operation;
    NetPluginEvent net_plugin;  ///< From version 3.
  };
};

template <int V>
struct ProfilerTable {
  using InitTo3 = Result (*)(void** context, int* events);
  using Init4 = Result (*)(void** context, int* events, const char* name, std::uint64_t hash, int nodes,
                           int ranks, int rank, Logger);
  using InitFrom5 = Result (*)(void** context, std::uint64_t hash, int* events, const char* name, int nodes,
                               int ranks, int rank, Logger);

  const char* name;
  std::conditional_t<(V <= 3), InitTo3, std::conditional_t<V == 4, Init4, InitFrom5>> init;
  Result (*start_event)(void* context, void** handle, Event<V>* event);
  Result (*stop_event)(void* handle);
  Result (*record_state)(void* handle, int state, void* arguments);
  Result (*finalize)(void* context);
};

}  // namespace echelon::abi
