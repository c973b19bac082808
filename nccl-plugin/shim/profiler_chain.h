#pragma once

#include <utility>

#include "nccl-plugin/abi/profiler.h"
#include "nccl-plugin/attribution/tagger.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"
#include "nccl-plugin/shim/chained_profiler.h"

namespace echelon::abi {

/// A profiler table that calls ours and then the user's, each with its own context and handles.
template <int V, const ProfilerTable<V>& kOurs>
class Chain {
  using Chained = plugin::ChainedProfiler;

  static Chained& chained() { return *Chained::loaded(); }
  static const ProfilerTable<V>& theirs() {
    return *static_cast<const ProfilerTable<V>*>(chained().table(V));
  }
  static std::atomic<void*>& context_of(void* ours) {
    return chained().context(reinterpret_cast<std::uintptr_t>(ours));
  }

  /// Stands for a context of theirs that is null, since null says that they did not start.
  static inline char null_context = 0;
  static void* unwrapped(void* context) { return context == &null_context ? nullptr : context; }

  static inline std::atomic<int*> nccls_events{nullptr};
  static inline std::atomic<int> our_events{0};

  static void ask_for_both() {
    std::atomic_ref(*nccls_events)
        .store(our_events | std::atomic_ref(*chained().wanted()).load(), std::memory_order_relaxed);
  }

  /// `call(table, context, events)` passes the version's other arguments.
  template <typename Call>
  static Result init(void** context, int* events, Call call) {
    int ours = 0;
    if (const Result result = call(kOurs, context, &ours); result != Result::success) return result;
    void* their_context = nullptr;
    const bool started = call(theirs(), &their_context, chained().wanted()) == Result::success;
    if (!started)
      plugin::log_warning(
          "the chained profiler did not start for a communicator, and gets none of its events");
    context_of(*context) = !started ? nullptr : their_context != nullptr ? their_context : &null_context;
    our_events = ours;
    nccls_events = events;
    ask_for_both();
    return Result::success;
  }

  static void** group_of(Event<V>& event) {
    if constexpr (V >= 5) {
      if (event.type == kCollectiveEvent) return &event.collective.group;
      if (event.type == kPointToPointEvent) return &event.point_to_point.group;
    }
    return nullptr;
  }

  /// NCCL's description is longer than ours, so it is changed in place and put back.
  static void* start_theirs(void* context, Event<V>& event, void* parent) {
    void** const group = group_of(event);
    void* const joined_group =
        group != nullptr ? std::exchange(*group, chained().split(*group).theirs) : nullptr;
    event.parent = parent;
    void* handle = nullptr;
    theirs().start_event(context, &handle, &event);
    if (group != nullptr) *group = joined_group;
    return handle;
  }

  static Result start_event(void* context, void** handle, Event<V>* event) {
    const bool is_foreign =
        event->type == kProxyOperationEvent && event->proxy_operation.process != plugin::process_id();
    const bool is_our_own =
        event->type == kNetPluginEvent && event->net_plugin.plugin_id == plugin::Tagger::kNetEventId;
    void* const joined_parent = event->parent;
    const Chained::Handles parent = chained().split(joined_parent, is_foreign);
    if (event->type == kGroupEvent) ask_for_both();
    Chained::Handles handles;
    event->parent = parent.ours;
    const Result result = kOurs.start_event(context, &handles.ours, event);
    void* const their_context = context_of(context);
    if (their_context != nullptr && !is_our_own && (event->type & chained().events_to_pass_on()) != 0)
      handles.theirs = start_theirs(unwrapped(their_context), *event, parent.theirs);
    event->parent = joined_parent;
    constexpr int kBrief = kProxyOperationEvent | kProxyStepEvent | kProxyControlEvent | kKernelEvent |
                           kKernelPhaseEvent | kNetPluginEvent;
    const bool has_a_handle = handles.ours != nullptr || handles.theirs != nullptr;
    const Chained::Kind kind = (event->type & kBrief) != 0 ? Chained::Kind::brief
                               : plugin::EventHandle::from(handles.ours).serial() != 0
                                   ? Chained::Kind::operation
                                   : Chained::Kind::lasting;
    *handle = has_a_handle ? chained().join(handles, kind) : nullptr;
    return result;
  }

  static constexpr ProfilerTable<V> make_table() {
    ProfilerTable<V> table = kOurs;
    if constexpr (V >= 5) {
      table.init = [](void** context, std::uint64_t hash, int* events, auto... rest) -> Result {
        return init(context, events, [&](const auto& one, void** own, int* wanted) {
          return one.init(own, hash, wanted, rest...);
        });
      };
    } else {
      table.init = [](void** context, int* events, auto... rest) -> Result {
        return init(context, events,
                    [&](const auto& one, void** own, int* wanted) { return one.init(own, wanted, rest...); });
      };
    }
    table.start_event = start_event;
    table.stop_event = [](void* joined) {
      const Chained::Handles handles = chained().split(joined);
      if (handles.theirs != nullptr) theirs().stop_event(handles.theirs);
      chained().release(joined);
      return kOurs.stop_event(handles.ours);
    };
    table.record_state = [](void* joined, int state, void* arguments) {
      const Chained::Handles handles = chained().split(joined);
      if (handles.theirs != nullptr) theirs().record_state(handles.theirs, state, arguments);
      return kOurs.record_state(handles.ours, state, arguments);
    };
    table.finalize = [](void* context) {
      if (void* their_context = context_of(context).exchange(nullptr))
        theirs().finalize(unwrapped(their_context));
      return kOurs.finalize(context);
    };
    return table;
  }

 public:
  static constexpr ProfilerTable<V> kTable = make_table();
};

}  // namespace echelon::abi
