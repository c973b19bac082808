#include "cli/cluster/candidacy.h"

#include <fmt/core.h>

#include "nccl-plugin/base/clock.h"
#include "nccl-plugin/base/process.h"
#include "scheduler/cluster/coordinator_clock.h"

namespace echelon::cli {
namespace {

/// A standby takes over this long after the last renewal.
constexpr std::chrono::seconds kCoordinatorLease{5};
constexpr std::chrono::seconds kRenewal{1};
constexpr std::chrono::milliseconds kPoll{100};

}  // namespace

Candidacy::Candidacy(const EtcdAccess& access, const Keys& keys)
    : keys_(keys),
      keeping_(access),
      campaigning_(access),
      keeper_([this](const std::stop_token& stop) { keep_the_lease(stop); }),
      campaigner_([this](const std::stop_token& stop) { campaign(stop); }) {}

std::optional<Etcd::Office> Candidacy::office() const {
  const std::lock_guard lock(mutex_);
  return office_;
}

Etcd::Lease Candidacy::lease() const {
  const std::lock_guard lock(mutex_);
  return lease_;
}

void Candidacy::start_again(const Etcd::Lease& lease) {
  const std::lock_guard lock(mutex_);
  lease_ = lease;
  office_.reset();
}

void Candidacy::keep_the_lease(const std::stop_token& stop) {
  // Beats keep to the monotonic clock, so that setting the time of day moves no phase.
  const Seconds epoch = plugin::time_of_day() - plugin::now();
  Remarks remarks;
  Nanoseconds renews_at{0};
  Seconds beats_at{0};
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kPoll)) {
    try {
      if (plugin::now() >= renews_at) {
        renews_at = plugin::now() + kRenewal;
        if (!lease().empty() && !keeping_.renew(lease())) start_again({});
        if (lease().empty()) start_again(keeping_.grant(kCoordinatorLease));
        remarks.end("", "the election can be reached again");
      }
      if (const auto held = office(); held && plugin::now() >= beats_at) {
        beats_at = plugin::now() + CoordinatorClock::kInterval;
        const std::string beat = CoordinatorClock::beat(lease(), epoch + plugin::now());
        if (!keeping_.write({{keys_.beat, beat, lease()}}, held)) start_again({});
      }
    } catch (const std::exception& error) {
      remarks.say("", fmt::format("the election cannot be reached: {}", error.what()));
    }
  }
  try {
    if (!lease().empty()) keeping_.revoke(lease());
  } catch (const std::exception&) {  // It will expire.
  }
}

void Candidacy::campaign(const std::stop_token& stop) {
  const std::string name = fmt::format("{}, process {}", plugin::host_name(), plugin::process_id());
  Remarks remarks;
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kPoll)) {
    const Etcd::Lease own = lease();
    if (own.empty() || office()) continue;
    // A connection that has died would wait for good, so each campaign is short.
    const Nanoseconds until = plugin::now() + 2 * kCoordinatorLease;
    try {
      const auto won = campaigning_.campaign(keys_.election, own, name, [&] {
        return stop.stop_requested() || lease() != own || plugin::now() > until;
      });
      const std::lock_guard lock(mutex_);
      if (lease_ == own) office_ = won;
    } catch (const std::exception& error) {
      remarks.say("", fmt::format("cannot stand for election: {}", error.what()));
      std::this_thread::sleep_for(kRenewal);
    }
  }
}

}  // namespace echelon::cli
