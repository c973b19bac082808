#include "nccl-plugin/transport/verbs/domain.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/transport/verbs/data_direct.h"

namespace echelon::plugin {
namespace {

/// Reads are for flushes and keepalives.
constexpr int kFullAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

}  // namespace

Domain::Domain(const std::string& adapter, bool relaxes_ordering, bool uses_data_direct)
    : relaxes_ordering_(relaxes_ordering && verbs().reg_mr_iova2 != nullptr),
      uses_data_direct_(uses_data_direct) {
  int count = 0;
  const DeviceList devices(verbs().get_device_list(&count));
  errno = ENODEV;
  for (int i = 0; devices && i < count; ++i) {
    if (devices[i]->name == adapter) context_.reset(verbs().open_device(devices[i]));
  }
  if (context_) protection_.reset(verbs().alloc_pd(context_.get()));
  if (const int error = errno; !protection_) throw system_failure("open " + adapter, error);
  // An event can vanish with its queue pair, so even a read after a poll could wait for ever.
  fcntl(context_->async_fd, F_SETFL, O_NONBLOCK);
}

void Domain::read_events() {
  looked_at_ = now();
  for (ibv_async_event event; verbs().get_async_event(context(), &event) == 0;) {
    verbs().ack_async_event(&event);
    if (event.event_type == IBV_EVENT_COMM_EST || event.event_type == IBV_EVENT_GID_CHANGE) continue;
    event_ = verbs().event_type_str(event.event_type);
    event_read_at_ = looked_at_;
    if (event.event_type == IBV_EVENT_DEVICE_FATAL) has_died_ = true;
    log_warning(fmt::format("{} reports the event '{}'", context_->device->name, event_));
  }
}

void Domain::log_events() {
  const std::lock_guard lock(events_mutex_);
  if (now() - looked_at_ >= std::chrono::milliseconds(100)) read_events();
}

std::string Domain::recent_event() {
  const std::lock_guard lock(events_mutex_);
  read_events();
  const bool is_recent = !event_.empty() && looked_at_ - event_read_at_ <= std::chrono::seconds(10);
  return is_recent ? fmt::format(", after the event '{}'", event_) : "";
}

Domain::Region Domain::cover(const Range& range, bool must_be_writable) {
  // GPU memory is pinned by pages, and a DMA-BUF's offset counts from a page's start.
  const std::uintptr_t unit = range.kind == abi::kHostMemory && range.dma_buf < 0 ? 1 : getpagesize();
  const auto address = reinterpret_cast<std::uintptr_t>(range.data);
  const std::uintptr_t begin = address / unit * unit;
  const std::uintptr_t end = (address + range.size + unit - 1) / unit * unit;

  const std::lock_guard lock(mutex_);
  if (Region region = cached(begin, end, must_be_writable)) return region;
  // Writable if it can be, since NCCL may use a registration for any connection of the device.
  MemoryRegion pinned(pin(range, begin, end, true));
  const bool is_writable = pinned != nullptr;
  if (!is_writable && !must_be_writable) pinned.reset(pin(range, begin, end, false));
  if (const int error = errno; !pinned) throw refusal(range.size, range.kind, error);

  longest_ = std::max(longest_, end - begin);
  const auto entry = entries_.emplace(begin, Entry{end, is_writable});
  struct Pinned {
    std::shared_ptr<Domain> domain;
    decltype(entries_)::iterator entry;
    MemoryRegion region;

    ~Pinned() {
      if (!domain) return;
      const std::lock_guard lock(domain->mutex_);
      domain->entries_.erase(entry);
    }
  };
  const auto owner = std::make_shared<Pinned>();
  owner->domain = shared_from_this();
  owner->entry = entry;
  owner->region = std::move(pinned);
  Region region(owner, owner->region.get());
  entry->second.region = region;
  return region;
}

Domain::Region Domain::cached(std::uintptr_t begin, std::uintptr_t end, bool must_be_writable) const {
  const auto last = entries_.upper_bound(begin);
  for (auto found = entries_.lower_bound(begin - std::min(begin, longest_)); found != last; ++found) {
    const Entry& entry = found->second;
    if (entry.end < end || (must_be_writable && !entry.is_writable)) continue;
    if (Region region = entry.region.lock()) return region;
  }
  return nullptr;
}

ibv_mr* Domain::pin(const Range& range, std::uintptr_t begin, std::uintptr_t end, bool writable) const {
  // libibverbs drops this flag for a kernel or a device that lacks it.
  const int access = (writable ? kFullAccess : 0) | (relaxes_ordering_ ? IBV_ACCESS_RELAXED_ORDERING : 0);
  if (range.dma_buf >= 0) {
    errno = EOPNOTSUPP;
    if (verbs().reg_dmabuf_mr == nullptr) return nullptr;
    const auto pin_dma_buf = uses_data_direct_ ? register_for_data_direct : verbs().reg_dmabuf_mr;
    return pin_dma_buf(protection(), range.dma_buf_offset, end - begin, begin, range.dma_buf, access);
  }
  auto* data = reinterpret_cast<void*>(begin);
  return relaxes_ordering_ ? verbs().reg_mr_iova2(protection(), data, end - begin, begin, access)
                           : verbs().reg_mr(protection(), data, end - begin, access);
}

MemoryRegion Domain::register_records(void* data, std::size_t size) const {
  MemoryRegion region(verbs().reg_mr(protection(), data, size, kFullAccess));
  if (const int error = errno; !region) throw refusal(size, abi::kHostMemory, error);
  return region;
}

Failure Domain::refusal(std::size_t size, int kind, int error) const {
  const char* device = context_->device->name;
  if (kind == abi::kHostMemory)
    return pinning_failure(fmt::format("register {} bytes with {}", size, device), error);
  return system_failure(fmt::format("register {} bytes of GPU memory with {} (check nvidia-peermem and the "
                                    "GPU's BAR1 size, or set ECHELON_GPUDIRECT=off)",
                                    size, device),
                        error);
}

}  // namespace echelon::plugin
