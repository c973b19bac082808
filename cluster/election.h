#pragma once

#include <mutex>
#include <thread>

#include "cluster/service.h"

namespace echelon::cluster {

/// Stands in etcd's election for as long as it exists, and while it leads sends the heartbeats
/// that keep plans in force. Both go on whatever the planner is doing. Thread-safe.
class Election {
 public:
  Election(const EtcdAccess& access, const Keys& keys);

  /// It may have been lost a moment ago, so every write must show it.
  std::optional<Etcd::Leadership> leadership() const;

 private:
  void keep_the_lease(const std::stop_token& stop);
  void campaign(const std::stop_token& stop);
  Etcd::Lease lease() const;
  void start_again(const Etcd::Lease& lease);

  const Keys& keys_;
  Etcd keeping_;
  Etcd campaigning_;
  mutable std::mutex mutex_;
  Etcd::Lease lease_;
  std::optional<Etcd::Leadership> leadership_;
  std::jthread keeper_;
  std::jthread campaigner_;
};

}  // namespace echelon::cluster
