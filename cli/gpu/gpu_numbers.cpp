#include "cli/gpu/gpu_numbers.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/gpu/nvml.h"
#include "nccl-plugin/base/clock.h"
#include "scheduler/base/input_error.h"

namespace echelon::cli {

std::optional<int> GpuNumbers::of(const std::string& uuid) {
  // Starting NVML can take seconds, and any user can report a UUID that no GPU has.
  constexpr std::chrono::minutes kBetweenListings{1};
  if (std::ranges::find(uuids_, uuid) == uuids_.end() && plugin::now() >= may_list_at_) {
    may_list_at_ = plugin::now() + kBetweenListings;
    try {
      uuids_ = Nvml().uuids();
    } catch (const InputError& error) {
      remarks_.say("", fmt::format("the jobs' GPUs cannot be identified: {}", error.what()));
    }
  }
  const auto found = std::ranges::find(uuids_, uuid);
  return found != uuids_.end() ? std::optional<int>(found - uuids_.begin()) : std::nullopt;
}

}  // namespace echelon::cli
