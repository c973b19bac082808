#include "cluster/election.h"

#include <fmt/core.h>

#include "base/clock.h"
#include "cluster/coordinator_clock.h"
#include "nccl-plugin/base/process.h"

namespace echelon::cluster {
namespace {

/// A standby takes over this long after the last renewal.
constexpr std::chrono::seconds kCoordinatorLease{5};
constexpr std::chrono::seconds kRenewal{1};
constexpr std::chrono::milliseconds kPoll{100};

}  // namespace

Election::Election(const EtcdAccess& access, const Keys& keys)
    : keys_(keys),
      keeping_(access),
      campaigning_(access),
      keeper_([this](const std::stop_token& stop) { keep_the_lease(stop); }),
      campaigner_([this](const std::stop_token& stop) { campaign(stop); }) {}

std::optional<Etcd::Leadership> Election::leadership() const {
  const std::lock_guard lock(mutex_);
  return leadership_;
}

Etcd::Lease Election::lease() const {
  const std::lock_guard lock(mutex_);
  return lease_;
}

void Election::start_again(const Etcd::Lease& lease) {
  const std::lock_guard lock(mutex_);
  lease_ = lease;
  leadership_.reset();
}

void Election::keep_the_lease(const std::stop_token& stop) {
  // Heartbeats keep to the monotonic clock, so that setting the time of day moves no phase.
  const Seconds epoch = time_of_day() - now();
  StatusLog status;
  Nanoseconds renews_at{0};
  Seconds heartbeats_at{0};
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kPoll)) {
    try {
      if (now() >= renews_at) {
        renews_at = now() + kRenewal;
        if (!lease().empty() && !keeping_.renew(lease())) start_again({});
        if (lease().empty()) start_again(keeping_.grant(kCoordinatorLease));
        status.end("", "the election can be reached again");
      }
      if (const auto held = leadership(); held && now() >= heartbeats_at) {
        heartbeats_at = now() + CoordinatorClock::kInterval;
        const std::string heartbeat = CoordinatorClock::heartbeat(lease(), epoch + now());
        if (!keeping_.write({{keys_.heartbeat, heartbeat, lease()}}, held)) start_again({});
      }
    } catch (const std::exception& error) {
      status.say("", fmt::format("the election cannot be reached: {}", error.what()));
    }
  }
  try {
    if (!lease().empty()) keeping_.revoke(lease());
  } catch (const std::exception&) {  // It will expire.
  }
}

void Election::campaign(const std::stop_token& stop) {
  const std::string name = fmt::format("{}, process {}", plugin::host_name(), plugin::process_id());
  StatusLog status;
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kPoll)) {
    const Etcd::Lease own = lease();
    if (own.empty() || leadership()) continue;
    // A connection that has died would wait for good, so each campaign is short.
    const Nanoseconds until = now() + 2 * kCoordinatorLease;
    try {
      const auto won = campaigning_.campaign(keys_.election, own, name, [&] {
        return stop.stop_requested() || lease() != own || now() > until;
      });
      const std::lock_guard lock(mutex_);
      if (lease_ == own) leadership_ = won;
    } catch (const std::exception& error) {
      status.say("", fmt::format("cannot stand for election: {}", error.what()));
      std::this_thread::sleep_for(kRenewal);
    }
  }
}

}  // namespace echelon::cluster
