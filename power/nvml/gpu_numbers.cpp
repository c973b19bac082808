#include "power/nvml/gpu_numbers.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/clock.h"
#include "base/input_error.h"
#include "power/nvml/nvml.h"

namespace echelon {

std::optional<int> GpuNumbers::of(const std::string& uuid) {
  // Starting NVML can take seconds, and any user can report a UUID that no GPU has.
  constexpr std::chrono::minutes kBetweenListings{1};
  if (std::ranges::find(uuids_, uuid) == uuids_.end() && now() >= may_list_at_) {
    may_list_at_ = now() + kBetweenListings;
    try {
      uuids_ = Nvml().uuids();
    } catch (const InputError& error) {
      status_.say("", fmt::format("the jobs' GPUs cannot be identified: {}", error.what()));
    }
  }
  const auto found = std::ranges::find(uuids_, uuid);
  return found != uuids_.end() ? std::optional<int>(found - uuids_.begin()) : std::nullopt;
}

}  // namespace echelon
