#include "cluster/agent.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/input_error.h"
#include "cluster/coordinator_clock.h"
#include "cluster/plan_parts.h"
#include "cluster/power_agent.h"
#include "cluster/publisher.h"
#include "cluster/watch_cache.h"
#include "nccl-plugin/base/process.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::cluster {
namespace {

constexpr std::chrono::milliseconds kScanInterval{250};
/// Of a period: how well a host must know the coordinator's clock to keep time slots by it.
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
      for (const auto& [key, job] : jobs_) hand_down(key, job);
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
    std::optional<Plan> plan;  // Its phase is by this host's clock.
    std::string refusal;       // Of what etcd has in place of one.
    TimeSlots slots;           // By the coordinator's clock.
    bool is_new = false;       // The processes have yet to get it.
  };

  /// Each job has a watch of its own, so that a plan goes only to the host that it is for.
  WatchedPlan& plan_of(const std::string& job, const std::string& name) {
    const std::string key = keys_.plan_of(job, host_);
    WatchedPlan& watched = plans_.try_emplace(job, access_, key).first->second;
    WatchCache::Updates updates = watched.watch_cache.take({});
    if (!updates.contains(key)) return watched;
    watched.plan.reset();
    watched.refusal.clear();
    if (!updates[key].value) return watched;
    try {
      Plan plan = unpack_plan(*updates[key].value);
      if (plan.jobs[0].name != name) throw InputError("it is another job's");
      watched.slots = {plan.jobs[0].period, plan.jobs[0].phase};
      watched.plan = std::move(plan);
      watched.is_new = true;
    } catch (const InputError& error) {
      watched.refusal = error.what();
    }
    return watched;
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

  /// Puts the phase on this host's clock, or leaves the slots out and says why.
  std::string localise(WatchedPlan& watched) const {
    const Seconds period = watched.slots.period;
    if (period <= Seconds{0}) return "";
    JobPlan& job = watched.plan->jobs[0];
    const Seconds needed = kClockPrecision * period;
    const bool is_known = clock_.scatter() && *clock_.scatter() + publisher_.round_trip() <= needed;
    const double periods = (watched.slots.phase - clock_offset()) / period;
    const bool has_moved = std::abs(std::remainder(periods - job.phase / period, 1)) > kClockPrecision / 10;
    if (has_moved) job.phase = (periods - std::floor(periods)) * period;
    watched.is_new = watched.is_new || has_moved || is_known != (job.period > Seconds{0});
    job.period = is_known ? period : Seconds{0};
    return is_known
               ? ""
               : fmt::format("; no time slots, as the coordinator's clock is not known here to within {}",
                             to_string(needed));
  }

  void hand_down(const std::string& key, const JobFolders::LocalJob& job) {
    WatchedPlan& watched = plan_of(key, job.name);
    if (!watched.plan && watched.refusal.empty()) return withdraw(key, job);
    if (!watched.plan || now() >= clock_.plans_expire_at()) {
      JobFolders::withdraw(job);
      return status_.say(
          key, fmt::format(
                   "job {}: its plan is refused: {}", key,
                   watched.plan ? "it is stale, as no coordinator has been heard lately" : watched.refusal));
    }
    const std::string reservation = localise(watched);
    folders_.hand_down(job, *watched.plan, std::exchange(watched.is_new, false));
    status_.say(key, fmt::format("job {}: {}{}", key, describe(*watched.plan), reservation));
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
