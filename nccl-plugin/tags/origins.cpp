#include "nccl-plugin/tags/origins.h"

#include <fmt/core.h>

#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

std::uint32_t Origins::number_of(int process, PublicMemory::Ticket ticket) {
  if (ticket == 0) return EventHandle::kUnknownOrigin;
  const std::uint64_t key = std::uint64_t{static_cast<std::uint32_t>(process)} << 32 | ticket;
  for (std::uint32_t number = 1; number < EventHandle::kUnknownOrigin; ++number) {
    Other& other = others_[number];
    if (other.key == 0) {
      const std::lock_guard lock(mutex_);
      if (other.key != 0 && other.key != key) continue;
      if (other.key == key) return number;
      if (!other.view) other.view = std::make_unique<OperationRing>();
      if (other.view->memory().view(process, ticket)) {
        other.ring = other.view.get();
      } else {
        log_info(
            fmt::format("the operations of process {} cannot be read, as in another container, so the "
                        "sends that PXN brings from it keep only their roles",
                        process));
      }
      other.key = key;
    }
    if (other.key == key) return number;
  }
  return EventHandle::kUnknownOrigin;
}

void Origins::forget_others() {
  const std::lock_guard lock(mutex_);
  for (Other& other : others_) {
    other.key = 0;
    if (other.ring.exchange(nullptr) != nullptr) other.view->memory().clear();
  }
}

}  // namespace echelon::plugin
