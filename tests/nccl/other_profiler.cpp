// A user's own profiler. It hands out real pointers, checks all that come back, and counts its events by
// type. OTHER_PROFILER_EVENTS is its mask. It has one version of the interface, given when it is compiled.

#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <set>

#include "nccl-plugin/abi/profiler.h"
#include "nccl-plugin/base/boundary.h"

namespace echelon::abi {
namespace {

constexpr int kVersion = OTHER_PROFILER_VERSION;

struct Tally {
  std::mutex mutex;
  std::deque<int> types;  // A handle points at its event's.
  std::set<const void*> handles;
  std::array<long, 64> starts{};
  std::array<long, 64> stops{};
  long states = 0;
  long strangers = 0;
} tally;

Result init(void** context, int* wanted) {
  *context = &tally;
  *wanted = static_cast<int>(std::strtol(std::getenv("OTHER_PROFILER_EVENTS"), nullptr, 0));
  return Result::success;
}

/// Null for a handle that it never gave out.
const int* type_of(void* handle) {
  if (tally.handles.contains(handle)) return static_cast<const int*>(handle);
  if (handle != nullptr) ++tally.strangers;
  return nullptr;
}

template <int V>
constexpr ProfilerTable<V> make_table() {
  ProfilerTable<V> table{"other"};
  if constexpr (V >= 5) {
    table.init = [](void** context, std::uint64_t, int* wanted, auto...) -> Result {
      return init(context, wanted);
    };
  } else {
    table.init = [](void** context, int* wanted, auto...) -> Result { return init(context, wanted); };
  }
  table.start_event = [](void* context, void** handle, Event<V>* event) {
    const std::lock_guard lock(tally.mutex);
    if (context != &tally) ++tally.strangers;
    type_of(event->parent);
    if constexpr (V >= 5) {
      if (event->type == kCollectiveEvent) type_of(event->collective.group);
      if (event->type == kPointToPointEvent) type_of(event->point_to_point.group);
    }
    *handle = &tally.types.emplace_back(std::countr_zero(event->type));
    tally.handles.insert(*handle);
    ++tally.starts.at(tally.types.back());
    return Result::success;
  };
  table.stop_event = [](void* handle) {
    const std::lock_guard lock(tally.mutex);
    if (const int* type = type_of(handle)) ++tally.stops.at(*type);
    return Result::success;
  };
  table.record_state = [](void* handle, int, void*) {
    const std::lock_guard lock(tally.mutex);
    if (type_of(handle) != nullptr) ++tally.states;
    return Result::success;
  };
  table.finalize = [](void*) {
    const std::lock_guard lock(tally.mutex);
    std::string line = "other profiler: states=" + std::to_string(tally.states) +
                       " strangers=" + std::to_string(tally.strangers);
    for (std::size_t type = 0; type < tally.starts.size(); ++type) {
      if (tally.starts.at(type) == 0) continue;
      line += " started" + std::to_string(1 << type) + "=" + std::to_string(tally.starts.at(type));
      // NCCL 2.26 loses some of its steps before it stops them.
      if ((1 << type) != kProxyStepEvent)
        line += " stopped" + std::to_string(1 << type) + "=" + std::to_string(tally.stops.at(type));
    }
    std::printf("%s\n", line.c_str());
    return Result::success;
  };
  return table;
}

}  // namespace

extern "C" {
ECHELON_EXPORT ProfilerTable<kVersion> OTHER_PROFILER_SYMBOL = make_table<kVersion>();
}

}  // namespace echelon::abi
