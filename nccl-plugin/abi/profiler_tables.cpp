// Translates each version of NCCL's profiler interface onto the tagger. Contexts and event handles
// are integers, never pointers: under PXN NCCL hands them to another process.

#include "nccl-plugin/abi/boundary.h"
#include "nccl-plugin/abi/labels.h"
#include "nccl-plugin/abi/profiler.h"
#include "nccl-plugin/core/runtime.h"

namespace echelon::abi {
namespace {

using plugin::EventHandle;
using plugin::Runtime;
using plugin::Tagger;

constexpr int kWantedEvents = kCollectiveEvent | kPointToPointEvent | kProxyOperationEvent | kProxyStepEvent;

CommunicatorId id_of(void* context) {
  return static_cast<CommunicatorId>(reinterpret_cast<std::uintptr_t>(context));
}

template <int V>
Result init(void** context, int* events, int hosts, int ranks, Logger logger) {
  if (logger != nullptr) plugin::set_logger(logger);
  return guarded([&] {
    // NCCL 2.26 (version 3) can give a net event the wrong step, and 2.27 (version 4) can crash on one.
    constexpr bool kTrustNetEvents = V >= 5;
    const CommunicatorId id = Runtime::instance().tagger().open_communicator(hosts, ranks, kTrustNetEvents);
    *context = reinterpret_cast<void*>(std::uintptr_t{id});
    // Before version 5, operations are reported only inside a reported group.
    *events = kWantedEvents | (kTrustNetEvents ? kNetPluginEvent : 0) | (V <= 4 ? kGroupEvent : 0);
  });
}

template <typename Description>
EventHandle announce(void* context, int rank, const Description& event, int peer) {
  // The types that NCCL has no name for, the 8-bit floats among them, are one byte wide.
  const Bytes size{event.count * look_up(kTypeSizes, event.data_type, std::size_t{1})};
  return Runtime::instance().tagger().announce(
      {id_of(context), rank, look_up(kFunctions, event.function, Operation::unknown), peer, size});
}

template <int V>
EventHandle handle_for(void* context, const Event<V>& event) {
  const EventHandle parent = EventHandle::from(event.parent);
  switch (event.type) {
    case kGroupEvent:
      return EventHandle::unknown();
    case kCollectiveEvent:
      return announce(context, event.rank, event.collective, -1);
    case kPointToPointEvent:
      return announce(context, event.rank, event.point_to_point, event.point_to_point.peer);
    case kProxyOperationEvent:
      return Tagger::proxy_operation(parent, event.proxy_operation.process,
                                     event.proxy_operation.is_send != 0);
    case kProxyStepEvent:
      return Tagger::proxy_step(parent);
    case kNetPluginEvent:
      Tagger::net_event(parent, event.net_plugin.plugin_id, event.net_plugin.data);
      return {};
    default:
      return {};
  }
}

template <int V>
constexpr ProfilerTable<V> make_table() {
  ProfilerTable<V> table{};
  table.name = kPluginName;
  if constexpr (V <= 3) {
    table.init = [](void** context, int* events) { return init<V>(context, events, 0, 0, nullptr); };
  } else if constexpr (V == 4) {
    table.init = [](void** context, int* events, const char*, std::uint64_t, int hosts, int ranks, int,
                    Logger logger) { return init<V>(context, events, hosts, ranks, logger); };
  } else {
    table.init = [](void** context, std::uint64_t, int* events, const char*, int hosts, int ranks, int,
                    Logger logger) { return init<V>(context, events, hosts, ranks, logger); };
  }
  table.start_event = [](void* context, void** handle, Event<V>* event) {
    *handle = nullptr;
    return guarded([&] { *handle = handle_for(context, *event).opaque(); });
  };
  table.stop_event = [](void*) { return Result::success; };
  table.record_state = [](void* handle, int state, void*) {
    if (state == kOperationAboutToSend || state == kStepAboutToSend)
      Tagger::about_to_send(EventHandle::from(handle));
    return Result::success;
  };
  table.finalize = [](void* context) {
    return guarded([&] { Runtime::instance().tagger().close_communicator(id_of(context)); });
  };
  return table;
}

}  // namespace

extern "C" {
ECHELON_EXPORT constinit ProfilerTable<1> ncclProfiler_v1 = make_table<1>();
ECHELON_EXPORT constinit ProfilerTable<2> ncclProfiler_v2 = make_table<2>();
ECHELON_EXPORT constinit ProfilerTable<3> ncclProfiler_v3 = make_table<3>();
ECHELON_EXPORT constinit ProfilerTable<4> ncclProfiler_v4 = make_table<4>();
ECHELON_EXPORT constinit ProfilerTable<5> ncclProfiler_v5 = make_table<5>();
ECHELON_EXPORT constinit ProfilerTable<6> ncclProfiler_v6 = make_table<6>();
}

}  // namespace echelon::abi
