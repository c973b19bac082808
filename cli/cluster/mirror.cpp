#include "cli/cluster/mirror.h"

#include <utility>

#include "cli/cluster/service.h"
#include "nccl-plugin/base/clock.h"

namespace echelon::cli {

Mirror::Mirror(const EtcdAccess& access, std::string prefix)
    : etcd_(access),
      prefix_(std::move(prefix)),
      thread_([this](const std::stop_token& stop) { follow(stop); }) {}

Mirror::Updates Mirror::take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return !updates_.empty(); });
  return std::exchange(updates_, {});
}

void Mirror::note(const std::string& key, std::optional<std::string> value) {
  if (value) {
    const std::size_t hash = std::hash<std::string>()(*value);
    const auto [entry, is_new] = known_.try_emplace(key, hash);
    if (!is_new && std::exchange(entry->second, hash) == hash) return;
  }
  const std::lock_guard lock(mutex_);
  updates_[key] = {std::move(value), plugin::now()};
  if (!updates_[key].value) known_.erase(key);
  changed_.notify_one();
}

void Mirror::follow(const std::stop_token& stop) {
  Remarks remarks;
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
        remarks.end("etcd", "etcd answers again");
        note(change.key, std::move(change.value));
      };
      if (!etcd_.watch(prefix_, revision, on_change, [&] { return stop.stop_requested(); })) revision = 0;
    } catch (const std::exception& error) {
      remarks.say("etcd", std::string(error.what()) + ". Trying again");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(stop.stop_requested() ? 0 : 500));
  }
  has_stopped_ = true;
}

}  // namespace echelon::cli
