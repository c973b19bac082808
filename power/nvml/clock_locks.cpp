#include "power/nvml/clock_locks.h"

#include <fmt/core.h>

#include <cmath>
#include <span>
#include <utility>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "base/text.h"

namespace echelon {
namespace {

constexpr const char* kLocksSignature = "echelon-locked-gpus 2";
/// It lists NVML's numbers, which change when a GPU drops out.
constexpr const char* kNumberedLocksSignature = "echelon-locked-gpus 1";

}  // namespace

ClockLocks::ClockLocks(const Nvml& nvml, std::filesystem::path file) : nvml_(nvml), file_(std::move(file)) {
  std::error_code ignored;
  std::filesystem::create_directories(file_.parent_path(), ignored);
  if (std::filesystem::exists(file_, ignored)) load();
  save();
  hold({});
}

void ClockLocks::load() {
  const std::vector<std::string> lines = split(read_input_file(file_, {1 << 16}), '\n');
  if (lines.empty()) return;
  const bool is_numbered = lines[0] == kNumberedLocksSignature;
  if (!is_numbered && lines[0] != kLocksSignature)
    throw InputError({file_, 1}, "is not a list of locked GPUs; give --clock-state another file");
  for (const std::string& line : std::span(lines).subspan(1)) {
    const std::int64_t gpu =
        is_numbered ? parse_integer(line).value_or(-1) : nvml_.number_of(line).value_or(-1);
    if (gpu >= 0 && gpu < nvml_.count()) {
      held_[static_cast<int>(gpu)] = 0;
    } else {
      say(fmt::format("{} lists {}, which is no GPU of this host now", file_.string(), quote(line)));
    }
  }
}

void ClockLocks::save() const {
  std::string text = std::string(kLocksSignature) + "\n";
  for (const auto& [gpu, mhz] : held_) text += nvml_.uuids()[gpu] + "\n";
  write_output_file(file_, text);
}

void ClockLocks::limit(int gpu, unsigned mhz) {
  if (held_.try_emplace(gpu).second) save();
  if (std::exchange(held_[gpu], mhz) == mhz) return;
  const auto cause = nvml_.limit_clock(gpu, mhz);
  if (!cause) return status_.say(std::to_string(gpu), fmt::format("GPU {}: its clock is limited", gpu));
  refused_.insert(gpu);
  status_.say(std::to_string(gpu), fmt::format("GPU {}: its clock cannot be limited: {}", gpu, *cause));
}

void ClockLocks::hold(const std::map<int, double>& paces) {
  const auto is_wanted = [&](int gpu) {
    return paces.contains(gpu) && paces.at(gpu) < 1 && !has_refused(gpu);
  };
  const std::size_t released = std::erase_if(held_, [&](const auto& entry) {
    if (is_wanted(entry.first)) return false;
    const auto cause = nvml_.release_clock(entry.first);
    status_.say(std::to_string(entry.first),
                fmt::format("GPU {}: its clock {}", entry.first,
                            cause ? "cannot be restored: " + *cause : "is restored"));
    return !cause;
  });
  try {
    if (released > 0) save();
    for (int gpu = 0; gpu < nvml_.count(); ++gpu) {
      const Nvml::Reading highest = is_wanted(gpu) ? nvml_.highest_clock_mhz(gpu) : std::nullopt;
      if (highest) limit(gpu, std::lround(paces.at(gpu) * *highest));
    }
  } catch (const InputError& error) {
    std::erase_if(held_, [](const auto& entry) { return entry.second == 0; });
    status_.say("file", error.what());
  }
}

}  // namespace echelon
