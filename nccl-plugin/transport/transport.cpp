#include "nccl-plugin/transport/transport.h"

#include <fmt/core.h>

#include <algorithm>

namespace echelon::plugin {

std::string name_of(TransportId id) {
  constexpr std::array kNames{"an unknown transport", "tcp", "verbs", "dpdk", "plugin"};
  const auto index = static_cast<std::size_t>(id);
  return kNames[index < kNames.size() ? index : 0];
}

void Transport::add(Device device) { physical_.push_back(std::move(device)); }

int Transport::device_count() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(physical_.size() + listed_fusions_.size());
}

const Device& Transport::device(int index) const {
  const std::lock_guard lock(mutex_);
  const auto place = static_cast<std::size_t>(index);
  if (place >= physical_.size() + listed_fusions_.size())
    throw Failure(abi::Result::invalid_argument, fmt::format("there is no device {}", index));
  return place < physical_.size() ? physical_[place] : *listed_fusions_[place - physical_.size()];
}

std::optional<int> Transport::fuse(const std::vector<int>& members) {
  const auto is_unusable = [&](int member) {
    return member < 0 || member >= std::ssize(physical_) || std::ranges::count(members, member) > 1;
  };
  if (members.empty() || std::ranges::any_of(members, is_unusable)) return std::nullopt;
  const std::lock_guard lock(mutex_);
  auto fused = std::ranges::find(fused_, members, &Device::members);
  if (fused == fused_.end()) {
    std::optional<Device> made = make_fused(members);
    // NCCL 2.26 fuses each lone device with nothing, and among several asks for ever if that is refused. An
    // only device is left as it is: on a slow link NCCL falls back to device 0, which a fusion would have
    // hidden.
    if (!made && members.size() == 1 && physical_.size() > 1) made = physical_[members[0]];
    if (!made) return std::nullopt;
    made->members = members;
    fused = fused_.insert(fused_.end(), std::move(*made));
  }
  listed_fusions_.push_back(&*fused);
  return physical_.size() + listed_fusions_.size() - 1;
}

void Transport::forget_fusions() {
  const std::lock_guard lock(mutex_);
  listed_fusions_.clear();
}

}  // namespace echelon::plugin
