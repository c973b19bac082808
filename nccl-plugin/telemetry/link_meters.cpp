#include "nccl-plugin/telemetry/link_meters.h"

namespace echelon::plugin {

void LinkMeters::Entry::add_to(NicTotals& totals) const {
  totals.sent += meter->sent;
  totals.delivered += meter->delivered;
  totals.busy += Nanoseconds{meter->busy_ns};
}

void LinkMeters::add(std::shared_ptr<const LinkMeter> meter, Recording::Link link) {
  // Nothing else drops them where NCCL loads no profiler.
  constexpr std::uint64_t kBetweenDrops = 1024;
  if (++added_ % kBetweenDrops == 0) drop_closed();
  const std::lock_guard lock(mutex_);
  entries_[++last_id_] = {std::move(meter), std::move(link)};
}

std::map<std::uint64_t, Recording::Link> LinkMeters::take_news() {
  const std::lock_guard lock(mutex_);
  std::map<std::uint64_t, Recording::Link> news;
  for (auto& [id, entry] : entries_) {
    auto& [meter, link] = entry;
    if (link.delivered.count == meter->delivered) continue;
    link.delivered.count = meter->delivered;
    link.busy = Seconds(Nanoseconds{meter->busy_ns}).count();
    link.communicator_hash = meter->communicator_hash;
    news[id] = link;
  }
  return news;
}

std::map<std::string, LinkMeters::NicTotals> LinkMeters::totals_by_nic() {
  const std::lock_guard lock(mutex_);
  std::map<std::string, NicTotals> all = closed_;
  for (const auto& [id, entry] : entries_) {
    entry.add_to(all[entry.link.nic]);
    all[entry.link.nic].connections += entry.is_closed() ? 0 : 1;
  }
  return all;
}

void LinkMeters::drop_closed() {
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const bool is_closed = entry->second.is_closed();
    if (is_closed) entry->second.add_to(closed_[entry->second.link.nic]);
    entry = is_closed ? entries_.erase(entry) : std::next(entry);
  }
}

}  // namespace echelon::plugin
