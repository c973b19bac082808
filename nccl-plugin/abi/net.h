#pragma once

// NCCL's net plugin interface, versions 8 to 12.

#include "nccl-plugin/abi/common.h"

namespace echelon::abi {

constexpr std::size_t kHandleBytes = 128;
constexpr int kHostMemory = 0x1;
constexpr int kCudaMemory = 0x2;
constexpr int kDmaBuf = 0x4;

constexpr int kStartNetEvent = 0;
using ProfilerCallback = Result (*)(void** event, int action, void* step, std::int64_t plugin_id, void* data);

struct NetConfig {
  int traffic_class;  ///< -1 when unset.
};

template <int V>
struct FusedDevices {
  int count;
  int devices[V >= 12 ? 8 : 4];
};

template <int V>
struct NetProperties {
  const char* name;
  const char* pci_path;
  std::uint64_t guid;
  int memory_kinds;
  int registration_is_global;
  [[no_unique_address]] Only<(V >= 9), int, 0> force_flush;
  int megabits_per_second;
  int port;
  float latency_us;
  int most_connections;
  int most_grouped_receives;
  int offload_type;
  int offload_version;
  [[no_unique_address]] Only<(V >= 9), FusedDevices<V>, 1> fused;
  [[no_unique_address]] Only<(V >= 9), std::size_t, 2> largest_send;
  [[no_unique_address]] Only<(V >= 9), std::size_t, 3> largest_collective;
  [[no_unique_address]] Only<(V >= 11), int, 4> most_batched_requests;
  [[no_unique_address]] Only<(V >= 12), std::int16_t, 5> rail;
  [[no_unique_address]] Only<(V >= 12), std::int16_t, 6> plane;
};

template <int V>
using MessageSize = std::conditional_t<(V >= 9), std::size_t, int>;

/// Picks among the signatures of versions 8 and 9, of version 10, and of version 11 on.
template <int V, typename To9, typename At10, typename From11>
using Signature =
    std::add_pointer_t<std::conditional_t<(V <= 9), To9, std::conditional_t<V == 10, At10, From11>>>;

template <int V>
struct NetTable {
  using Size = MessageSize<V>;
  using Listen = Result(int device, void* handle, void** listener);
  using Send = Result(void* sender, void* data, Size size, int tag, void* memory, void* step, void** request);
  using Receive = Result(void* receiver, int count, void** data, Size* sizes, int* tags, void** memories,
                         void** steps, void** request);

  const char* name;
  Signature<V, Result(Logger), Result(Logger, ProfilerCallback),
            Result(void** context, std::uint64_t communicator, NetConfig*, Logger, ProfilerCallback)>
      init;
  Result (*devices)(int* count);
  Result (*get_properties)(int device, NetProperties<V>* properties);
  Signature<V, Listen, Listen, Result(void* context, int device, void* handle, void** listener)> listen;
  Signature<V, Result(int device, void* handle, void** sender, void** offload),
            Result(int device, NetConfig*, void* handle, void** sender, void** offload),
            Result(void* context, int device, void* handle, void** sender, void** offload)>
      connect;
  Result (*accept)(void* listener, void** receiver, void** offload);
  Result (*register_memory)(void* connection, void* data, std::size_t size, int kind, void** memory);
  Result (*register_dma_buf)(void* connection, void* data, std::size_t size, int kind, std::uint64_t offset,
                             int descriptor, void** memory);
  Result (*deregister_memory)(void* connection, void* memory);
  Signature<V, Result(void* sender, void* data, Size size, int tag, void* memory, void** request), Send, Send>
      send;
  Signature<V,
            Result(void* receiver, int count, void** data, Size* sizes, int* tags, void** memories,
                   void** request),
            Receive, Receive>
      receive;
  Result (*flush)(void* receiver, int count, void** data, int* sizes, void** memories, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*close_sender)(void* sender);
  Result (*close_receiver)(void* receiver);
  Result (*close_listener)(void* listener);
  void* get_offload_memory;
  void* receive_consumed;
  [[no_unique_address]] Only<(V >= 9), Result (*)(int* device, FusedDevices<V>*), 0> fuse_devices;
  [[no_unique_address]] Only<(V >= 11), Result (*)(void* context), 1> finalize;
  [[no_unique_address]] Only<(V >= 11), Result (*)(void* context, void* attributes), 2> set_attributes;
};

}  // namespace echelon::abi
