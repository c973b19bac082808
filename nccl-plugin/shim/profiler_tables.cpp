// Translates each version of NCCL's profiler interface onto the tagger. Contexts and event handles
// are integers, never pointers: under PXN NCCL hands them to another process.

#include "nccl-plugin/abi/labels.h"
#include "nccl-plugin/base/boundary.h"
#include "nccl-plugin/shim/profiler_chain.h"
#include "nccl-plugin/shim/runtime.h"

namespace echelon::abi {
namespace {

using plugin::EventHandle;
using plugin::Runtime;
using plugin::Tagger;

constexpr int kWantedEvents =
    kGroupEvent | kCollectiveEvent | kPointToPointEvent | kProxyOperationEvent | kProxyStepEvent;

Tagger::Context unpacked(void* context) {
  const auto bits = reinterpret_cast<std::uint64_t>(context);
  return {static_cast<CommunicatorId>(bits), static_cast<std::uint32_t>(bits >> 32)};
}

template <int V>
Result init(void** context, int* events, int hosts, int ranks, std::uint64_t hash, Logger logger) {
  if (logger != nullptr) plugin::set_logger(logger);
  return guarded([&] {
    // NCCL 2.26 (version 3) can give a net event the wrong step, and 2.27 (version 4) can crash on one.
    constexpr bool kTrustNetEvents = V >= 5;
    const plugin::Settings& settings = Runtime::instance().settings();
    // Only a kernel's start shows which of a host's ranks was late. But NCCL 2.30 (version 6) hangs after a
    // broadcast if kernels are timed.
    const bool times_kernels = V >= 4 && settings.kernel_events.value_or(V >= 7 && !settings.record.empty());
    const auto [id, ticket] =
        Runtime::instance().tagger().open_communicator(hosts, ranks, hash, kTrustNetEvents, times_kernels);
    *context = reinterpret_cast<void*>(std::uint64_t{ticket} << 32 | id);
    *events = kWantedEvents | (kTrustNetEvents ? kNetPluginEvent : 0) | (times_kernels ? kKernelEvent : 0);
  });
}

template <typename Description>
EventHandle announce(void* context, void* call, int rank, const Description& event, int peer) {
  // The types that NCCL has no name for, the 8-bit floats among them, are one byte wide.
  const Bytes size{event.count * look_up(kTypeSizes, event.data_type, std::size_t{1})};
  std::uint64_t hash = 0;
  if constexpr (std::is_integral_v<decltype(event.communicator_hash)>) hash = event.communicator_hash;
  return Runtime::instance().tagger().announce({unpacked(context).communicator, rank,
                                                look_up(kFunctions, event.function, Operation::unknown), peer,
                                                size, hash, plugin::Hints::from_handle(call)});
}

template <int V>
EventHandle handle_for(void* context, const Event<V>& event) {
  const EventHandle parent = EventHandle::from(event.parent);
  switch (event.type) {
    case kGroupEvent:
      Tagger::begin_group();
      return EventHandle::unknown();
    case kCollectiveEvent:
      return announce(context, event.parent, event.rank, event.collective, -1);
    case kPointToPointEvent:
      return announce(context, event.parent, event.rank, event.point_to_point, event.point_to_point.peer);
    case kProxyOperationEvent:
      return Runtime::instance().tagger().proxy_operation(
          unpacked(context), parent, event.proxy_operation.process, event.proxy_operation.is_send != 0);
    case kKernelEvent:
      return Runtime::instance().tagger().kernel(parent);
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
constexpr ProfilerTable<V> make_profiler_table() {
  ProfilerTable<V> table{};
  table.name = kPluginName;
  if constexpr (V <= 3) {
    table.init = [](void** context, int* events) { return init<V>(context, events, 0, 0, 0, nullptr); };
  } else if constexpr (V == 4) {
    table.init = [](void** context, int* events, const char*, std::uint64_t hash, int hosts, int ranks, int,
                    Logger logger) { return init<V>(context, events, hosts, ranks, hash, logger); };
  } else {
    table.init = [](void** context, std::uint64_t hash, int* events, const char*, int hosts, int ranks, int,
                    Logger logger) { return init<V>(context, events, hosts, ranks, hash, logger); };
  }
  table.start_event = [](void* context, void** handle, Event<V>* event) {
    *handle = nullptr;
    const bool is_a_call = (event->type & (kCollectiveCallEvent | kPointToPointCallEvent)) != 0;
    return guarded([&] {
      *handle =
          is_a_call ? plugin::Hints::of_this_thread().as_a_handle() : handle_for(context, *event).opaque();
    });
  };
  table.stop_event = [](void* handle) {
    const EventHandle event = EventHandle::from(handle);
    return event.is_part() ? guarded([&] { Runtime::instance().tagger().end_part(event); }) : Result::success;
  };
  table.record_state = [](void* handle, int state, void*) {
    if (state == kOperationAboutToSend || state == kStepAboutToSend)
      Tagger::about_to_send(EventHandle::from(handle));
    return Result::success;
  };
  table.finalize = [](void* context) {
    return guarded([&] { Runtime::instance().tagger().close_communicator(unpacked(context).communicator); });
  };
  return table;
}

template <int V>
constexpr ProfilerTable<V> kOwnTable = make_profiler_table<V>();

using Symbol = void (*)();

/// Null for a version that a chained profiler lacks. NCCL then tries an older one, and translates for both.
template <int V>
Symbol table_for() {
  const plugin::ChainedProfiler* chained = plugin::ChainedProfiler::loaded();
  if (chained != nullptr && chained->table(V) == nullptr) return nullptr;
  const ProfilerTable<V>* table = chained != nullptr ? &Chain<V, kOwnTable<V>>::kTable : &kOwnTable<V>;
  return reinterpret_cast<Symbol>(const_cast<ProfilerTable<V>*>(table));
}

}  // namespace

// Indirect symbols: the loader asks for each one's address when NCCL looks it up.
#define ECHELON_PROFILER_TABLE(V)                          \
  Symbol echelon_profiler_##V() { return table_for<V>(); } \
  ECHELON_EXPORT void ncclProfiler_v##V() __attribute__((ifunc("echelon_profiler_" #V)));

extern "C" {
ECHELON_PROFILER_TABLE(1)
ECHELON_PROFILER_TABLE(2)
ECHELON_PROFILER_TABLE(3)
ECHELON_PROFILER_TABLE(4)
ECHELON_PROFILER_TABLE(5)
ECHELON_PROFILER_TABLE(6)
ECHELON_PROFILER_TABLE(7)
}

}  // namespace echelon::abi
