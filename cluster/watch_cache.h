#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/units.h"
#include "cluster/etcd.h"

namespace echelon::cluster {

/// Follows the keys under a prefix, on a thread of its own and through any outage.
class WatchCache {
 public:
  struct Update {
    std::optional<std::string> value;  ///< Absent once it is deleted.
    Nanoseconds heard_at;
  };
  using Updates = std::map<std::string, Update>;

  WatchCache(const EtcdAccess& access, std::string prefix);

  /// What has changed since the last call, by whole keys. Waits this long for something.
  Updates take(std::chrono::milliseconds timeout);
  /// Whether the keys that were there at the start have been handed over, or are ready to be.
  bool has_listed() const { return has_listed_; }
  /// Ending takes a second or two, which the destructor would wait for.
  void stop() { thread_.request_stop(); }
  bool has_stopped() const { return has_stopped_; }

 private:
  void follow(const std::stop_token& stop);
  void note(const std::string& key, std::optional<std::string> value);

  Etcd etcd_;
  std::string prefix_;
  std::map<std::string, std::size_t> known_;  // The values' hashes.
  std::mutex mutex_;
  std::condition_variable changed_;
  Updates updates_;
  std::atomic<bool> has_listed_ = false;
  std::atomic<bool> has_stopped_ = false;
  std::jthread thread_;
};

}  // namespace echelon::cluster
