#include "nccl-plugin/connection/nics.h"

#include <fmt/core.h>

#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {
namespace {

void warn_unshared(const InputError& error) {
  log_warning(
      fmt::format("{}. This process has a gate of its own, so nothing is ordered between it and others "
                  "on its NIC; set ECHELON_SHARED to a folder in shared memory, or to off.",
                  error.what()));
}

}  // namespace

Nics::Nics(const Settings& settings) : settings_(settings), summary_("a gate for this process alone") {
  // A paced process imitates a link of its own. One that never asks would starve those that do.
  if (settings.tcp_pace || settings.policy == Policy::fair || lowercase(settings.shared) == "off") return;
  try {
    folder_.emplace(settings);
    summary_ = folder_->is_in_a_container() ? "gates for this container or pod alone, as it has its own " +
                                                  printable(folder_->path().string())
                                            : "gates shared through " + printable(folder_->path().string());
  } catch (const InputError& error) {
    warn_unshared(error);
  }
}

std::unique_ptr<Gate> Nics::make_gate(const Device& device, const std::string& job) const {
  // A gate that starts above its link's rate lets a queue form, and keeps no order until it has measured
  // that.
  const BitRate payload{device.payload_share * device.rate.bits_per_second};
  const std::optional<BitRate> rate = device.has_a_true_rate ? std::optional(payload) : std::nullopt;
  try {
    if (folder_ && !job.empty()) {
      const SharedTable shared = SharedTable::join(*folder_, job, settings_.host + "/" + device.identity);
      return std::make_unique<Gate>(settings_.gate, rate, shared.table, shared.slot);
    }
  } catch (const InputError& error) {
    warn_unshared(error);
  }
  return std::make_unique<Gate>(settings_.gate, rate);
}

NicPaths* Nics::paths_of(const Device& device) {
  if (settings_.paths == 1) return nullptr;
  const std::lock_guard lock(mutex_);
  return &paths_
              .try_emplace(&device, device.rate, settings_.paths,
                           device.has_a_true_rate || !device.pci_path.empty())
              .first->second;
}

Gate& Nics::gate_of(const Device& device, const std::string& job) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Gate>& gate = gates_[&device];
  if (!gate) gate = make_gate(device, job);
  return *gate;
}

}  // namespace echelon::plugin
