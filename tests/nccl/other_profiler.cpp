// A user's own profiler: it asks for every event and hands out real pointers.

#include <atomic>
#include <cstdio>

#include "nccl-plugin/abi/boundary.h"
#include "nccl-plugin/abi/profiler.h"

namespace echelon::abi {
namespace {

std::atomic<long> events;

}  // namespace

extern "C" {
ECHELON_EXPORT ProfilerTable<3> ncclProfiler_v3{
    "other",
    [](void** context, int* wanted) {
      constexpr int kKernelEvent = 0x40;  // The stand-in GPU does not report these.
      *context = &events;
      *wanted = 0xff & ~kKernelEvent;
      return Result::success;
    },
    [](void*, void** handle, Event<3>*) {
      ++events;
      *handle = &events;
      return Result::success;
    },
    [](void*) { return Result::success; },
    [](void*, int, void*) { return Result::success; },
    [](void*) {
      std::printf("the other profiler saw %ld events\n", events.load());
      return Result::success;
    }};
}

}  // namespace echelon::abi
