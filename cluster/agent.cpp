#include "cluster/agent.h"

#include <fmt/core.h>

#include <cmath>

#include "base/clock.h"
#include "base/input_error.h"
#include "cluster/coordinator_clock.h"
#include "cluster/power_agent.h"
#include "cluster/publisher.h"
#include "cluster/watch_cache.h"
#include "nccl-plugin/base/process.h"

namespace echelon::cluster {
namespace {

constexpr std::chrono::milliseconds kScanInterval{250};
/// A directive outlives its agent by this much. It must cover a call to etcd that times out.
constexpr Seconds kDirectiveLife{8};
/// Of a period: how well a host must know the coordinator's clock to take turns by it.
constexpr double kClockPrecision = 0.02;

class Agent {
 public:
  explicit Agent(const AgentOptions& options)
      : access_(access_from(options.etcd)),
        keys_(options.etcd.prefix),
        host_(plain_name(options.host.empty() ? plugin::host_name() : options.host)),
        folders_(options.folders) {
    if (options.power || options.allows_clocks) power_agent_.emplace(options, access_, keys_, host_);
  }

  void run() {
    say(fmt::format("agent for host {}", host_));
    while (!is_stopping()) {
      for (const auto& [key, update] : heartbeats_.take(kScanInterval))
        clock_.hear(update.value.value_or(""), update.heard_at);
      JobFolders::LocalJobs jobs = folders_.scan();
      for (const auto& [key, job] : jobs_) {
        if (!jobs.contains(key)) withdraw(key, job);
      }
      jobs_ = std::move(jobs);
      if (power_agent_) power_agent_->see(jobs_);
      for (const auto& [key, job] : jobs_) direct(key, job);
      publisher_.publish(jobs_, clock_offset());
      for (auto& [key, plan] : plans_) {
        if (!jobs_.contains(key)) plan.watch_cache.stop();
      }
      std::erase_if(plans_, [](const auto& entry) { return entry.second.watch_cache.has_stopped(); });
    }
    for (const auto& [key, job] : jobs_) withdraw(key, job);
  }

 private:
  struct WatchedPlan {
    WatchedPlan(const EtcdAccess& access, const std::string& key) : watch_cache(access, key) {}

    WatchCache watch_cache;
    std::optional<std::string> text;
  };

  /// Each job has a watch of its own, so that a plan goes only to the hosts that it is for.
  const std::optional<std::string>& plan_of(const std::string& job) {
    const std::string key = keys_.plans + job;
    WatchedPlan& plan = plans_.try_emplace(job, access_, key).first->second;
    if (WatchCache::Updates updates = plan.watch_cache.take({}); updates.contains(key))
      plan.text = updates[key].value;
    return plan.text;
  }

  /// The coordinator's clock minus this host's time of day.
  Seconds clock_offset() const {
    if (!clock_.offset()) return {};
    return *clock_.offset() + now() - time_of_day();
  }

  void withdraw(const std::string& key, const JobFolders::LocalJob& job) {
    JobFolders::withdraw(job);
    status_.end(key, fmt::format("job {} has no plan", key));
  }

  /// Puts the phase on this host's clock, or drops the turns and says why.
  std::string localise(TimeSlots& cycle) const {
    const Seconds needed = kClockPrecision * cycle.period;
    if (!clock_.scatter() || *clock_.scatter() + publisher_.round_trip() > needed) {
      cycle = {};
      return fmt::format("; no turns, as the coordinator's clock is not known here to within {}",
                         to_string(needed));
    }
    const double turns = (cycle.phase - clock_offset()) / cycle.period;
    cycle.phase = (turns - std::floor(turns)) * cycle.period;
    return "";
  }

  void direct(const std::string& key, const JobFolders::LocalJob& job) {
    const std::optional<std::string>& plan = plan_of(key);
    if (!plan) return withdraw(key, job);
    try {
      Directive directive = parse_directive(*plan);
      if (directive.job != job.name) throw InputError("it is another job's");
      const Seconds left = clock_.plans_expire_at() - now();
      if (left <= Seconds{0}) throw InputError("it is stale, as no coordinator has been heard lately");
      const std::string reservation = directive.takes_turns() ? localise(directive.cycle) : "";
      if (!directive.takes_turns()) directive.silence = {};
      directive.expires = time_of_day() + std::min(left, kDirectiveLife);
      folders_.hand_down(job, directive);
      status_.say(key, fmt::format("job {}: {}{}", key, describe(directive), reservation));
    } catch (const InputError& error) {
      JobFolders::withdraw(job);
      status_.say(key, fmt::format("job {}: its plan is refused: {}", key, error.what()));
    }
  }

  const EtcdAccess access_;
  const Keys keys_;
  const std::string host_;
  JobFolders folders_;
  WatchCache heartbeats_{access_, keys_.heartbeat};
  Publisher publisher_{access_, keys_, host_};
  CoordinatorClock clock_;
  std::map<std::string, WatchedPlan> plans_;
  JobFolders::LocalJobs jobs_;
  StatusLog status_;
  std::optional<PowerAgent> power_agent_;
};

}  // namespace

int run_agent(const AgentOptions& options) {
  stop_on_signals();
  Agent(options).run();
  return 0;
}

}  // namespace echelon::cluster
