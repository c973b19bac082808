#pragma once

#include "cluster/power_messages.h"
#include "cluster/service.h"

namespace echelon::cluster {

/// The clock limits that `echelon power --apply` has ordered for this host, as far as they can be trusted.
/// They count only if etcd admits nobody without a password, and only while the heartbeat that is under
/// their lease keeps changing. That is timed by this host's clock, so it holds whatever etcd does with the
/// lease. Used by one thread.
class ClockOrders {
 public:
  ClockOrders(const EtcdAccess& access, const Keys& keys, const std::string& host);

  /// Call it about once a second. Throws EtcdError.
  void refresh();
  bool may_accept() const { return needs_a_password_; }
  Paces in_force() const;

 private:
  void check_access();
  void hear(const std::optional<Etcd::Entry>& heartbeat, Nanoseconds asked_at);
  Paces paces_in(const Etcd::Entry& order);

  const Keys& keys_;
  const std::string key_;
  Etcd etcd_;
  const EtcdAccess without_a_user_;
  Etcd anonymous_{without_a_user_};
  bool needs_a_password_;
  Nanoseconds checks_at_{0};
  std::optional<Etcd::Entry> heartbeat_;
  std::optional<Nanoseconds> asked_at_;
  Nanoseconds expire_at_{0};
  Paces paces_;
  StatusLog status_;
};

}  // namespace echelon::cluster
