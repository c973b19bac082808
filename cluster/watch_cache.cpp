#include "cluster/watch_cache.h"

#include <utility>

#include "base/clock.h"
#include "cluster/service.h"

namespace echelon::cluster {

WatchCache::WatchCache(const EtcdAccess& access, std::string prefix)
    : etcd_(access),
      prefix_(std::move(prefix)),
      thread_([this](const std::stop_token& stop) { follow(stop); }) {}

WatchCache::Updates WatchCache::take(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return !updates_.empty(); });
  return std::exchange(updates_, {});
}

void WatchCache::note(const std::string& key, std::optional<std::string> value) {
  if (value) {
    const std::size_t hash = std::hash<std::string>()(*value);
    const auto [entry, is_new] = known_.try_emplace(key, hash);
    if (!is_new && std::exchange(entry->second, hash) == hash) return;
  }
  const std::lock_guard lock(mutex_);
  updates_[key] = {std::move(value), now()};
  if (!updates_[key].value) known_.erase(key);
  changed_.notify_one();
}

void WatchCache::follow(const std::stop_token& stop) {
  StatusLog status;
  std::int64_t revision = 0;
  while (!stop.stop_requested()) {
    try {
      if (revision == 0) {
        Etcd::Listing listing = etcd_.list(prefix_);
        for (const auto& [key, hash] : std::map(known_)) {
          if (!listing.values.contains(key)) note(key, std::nullopt);
        }
        for (auto& [key, value] : listing.values) note(key, std::move(value));
        revision = listing.revision;
        has_listed_ = true;
      }
      const auto on_change = [&](Etcd::Change change) {
        status.end("etcd", "etcd answers again");
        note(change.key, std::move(change.value));
      };
      if (!etcd_.watch(prefix_, revision, on_change, [&] { return stop.stop_requested(); })) revision = 0;
    } catch (const std::exception& error) {
      status.say("etcd", std::string(error.what()) + ". Trying again");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(stop.stop_requested() ? 0 : 500));
  }
  has_stopped_ = true;
}

}  // namespace echelon::cluster
