#pragma once

// A profile records when things ran, and rarely what they waited for. This infers it.

#include "workload/trace/kineto_calls.h"

namespace echelon {

/// A kernel or a copy. Times are in microseconds.
struct DeviceWork {
  const KinetoEvent* event = nullptr;
  const KinetoEvent* launch = nullptr;  ///< Null if the profile lacks it.
  double launched = 0;  ///< Never after its start, nor after the next on its stream was launched.
  bool is_comm = false;
  std::vector<std::uint32_t> after;  ///< Earlier work that it waits for.
};

/// A call in which the host waited for the device.
struct HostWait {
  const KinetoEvent* call;
  std::vector<std::uint32_t> after;
};

/// In the order of launch, each after the one before it on its stream.
std::vector<DeviceWork> device_work_of(const KinetoFile& trace);

/// Adds the waits between streams. `calls` must have seen every communication kernel.
void infer_stream_waits(const KinetoFile& trace, const KinetoCalls& calls, std::vector<DeviceWork>& work,
                        Notes& notes);

/// In the order in which they end.
std::vector<HostWait> infer_host_waits(const KinetoFile& trace, const std::vector<DeviceWork>& work);

}  // namespace echelon
