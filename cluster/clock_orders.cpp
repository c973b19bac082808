#include "cluster/clock_orders.h"

#include <fmt/core.h>

#include "base/clock.h"
#include "base/input_error.h"

namespace echelon::cluster {

// An etcd with its authentication off refuses to log a user in, so with a user nothing is read from one.
ClockOrders::ClockOrders(const EtcdAccess& access, const Keys& keys, const std::string& host)
    : keys_(keys),
      key_(keys.clocks + host),
      etcd_(access),
      without_a_user_{access.endpoints, access.tls},
      needs_a_password_(!access.user.empty()) {}

/// Authentication can be turned off after a login. Client certificates are no substitute for it: they guard
/// one address of one member, and we cannot know the others.
void ClockOrders::check_access() {
  constexpr std::chrono::seconds kBetweenChecks{5};
  if (now() < checks_at_) return;
  checks_at_ = now() + kBetweenChecks;
  try {
    anonymous_.get(key_);
    needs_a_password_ = false;
    status_.say("access",
                "no clock will be limited, as etcd lets clients write without a password. Run `etcdctl auth "
                "enable`, and give this agent --user and --password-file");
  } catch (const EtcdError& error) {
    // Any other failure tells nothing.
    if (std::string_view(error.what()).find("user name is empty") == std::string_view::npos) return;
    needs_a_password_ = true;
    status_.end("access", "etcd now asks for a password");
  }
}

void ClockOrders::hear(const std::optional<Etcd::Entry>& heartbeat, Nanoseconds asked_at) {
  // All that is known of a new heartbeat is that it came after the previous look.
  if (asked_at_ && heartbeat && (!heartbeat_ || heartbeat_->revision != heartbeat->revision))
    expire_at_ = *asked_at_ + kClockOrderLife;
  heartbeat_ = heartbeat;
  asked_at_ = asked_at;
}

Paces ClockOrders::paces_in(const Etcd::Entry& order) {
  try {
    if (order.lease.empty() || !heartbeat_ || order.lease != heartbeat_->lease)
      throw InputError("it is not from the `echelon power --apply` that is in charge");
    Paces paces = parse_paces(order.value);
    status_.end("order");
    return paces;
  } catch (const InputError& error) {
    status_.say("order", fmt::format("the order for this host's clocks is refused: {}", error.what()));
    return {};
  }
}

void ClockOrders::refresh() {
  check_access();
  if (!needs_a_password_) {
    paces_.clear();
    return;
  }
  const std::optional<Etcd::Entry> order = etcd_.get(key_);
  const Nanoseconds asked_at = now();
  hear(etcd_.get(keys_.power_heartbeat), asked_at);
  paces_ = order ? paces_in(*order) : Paces{};
}

Paces ClockOrders::in_force() const { return now() < expire_at_ ? paces_ : Paces{}; }

}  // namespace echelon::cluster
