#include "cluster/live_power.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/clock.h"
#include "base/input_error.h"
#include "base/power_units.h"
#include "base/text.h"
#include "cluster/power_messages.h"
#include "nccl-plugin/base/process.h"
#include "power/model/power_controller.h"
#include "sim/report/json.h"
#include "workload/compute/clock_curve.h"

namespace echelon::cluster {
namespace {

constexpr std::chrono::seconds kRenewalInterval{2};

class PowerKeeper {
 public:
  PowerKeeper(const LivePower& wanted, const EtcdFlags& flags)
      : wanted_(wanted), access_(access_from(flags)), keys_(flags.prefix) {}
  PowerKeeper(const PowerKeeper&) = delete;

  ~PowerKeeper() {
    try {
      if (!lease_.empty()) etcd_.revoke(lease_);
    } catch (const std::exception&) {  // It will expire.
    }
  }

  void run() {
    for (Nanoseconds due{0}; !is_stopping(); rest_until(std::min(due, now() + kRenewalInterval))) {
      try {
        const bool may_step = !wanted_.applies || holds_leadership();
        if (const Nanoseconds began = now(); began >= due) {
          if (may_step) step();
          due = began + (may_step ? to_nanoseconds(wanted_.interval) : kRenewalInterval);
        }
        status_.end("etcd");
      } catch (const EtcdError& error) {
        status_.say("etcd", error.what());
        due = std::max(due, now() + kRenewalInterval);
      }
    }
  }

 private:
  struct LiveJob {
    std::uint64_t id = 0;
    Nanoseconds first_seen{0};
    double iterations_done = 0;
    double pace = 1;                                       // The one in force.
    std::vector<std::pair<std::string, GpuReading>> gpus;  // With their hosts.
  };

  /// The agents drop the orders that are under the old lease.
  void start_again() {
    lease_.clear();
    leadership_.reset();
    for (auto& [key, job] : jobs_) job.pace = 1;
  }

  void write_in_leadership(const std::vector<Etcd::Change>& changes) {
    if (etcd_.write(changes, leadership_)) return;
    start_again();
    throw EtcdError("this `echelon power --apply` is no longer in charge, so its orders have ended");
  }

  /// Two that both gave orders would undo each other. The leader renews its orders by a heartbeat.
  bool holds_leadership() {
    if (!lease_.empty() && !etcd_.renew(lease_)) start_again();
    if (lease_.empty()) lease_ = etcd_.grant(kClockOrderLife);
    if (!leadership_) {
      const Nanoseconds limit = now() + kRenewalInterval;
      leadership_ = etcd_.campaign(keys_.power_election, lease_, plugin::host_name(),
                                   [&] { return is_stopping() || now() > limit; });
    }
    if (leadership_) {
      write_in_leadership({{keys_.power_heartbeat, plugin::host_name(), lease_}});
      status_.end("leadership");
    } else if (!is_stopping()) {
      status_.say("leadership", "another `echelon power --apply` is in charge; standing by");
    }
    return leadership_.has_value();
  }

  /// Returns what all GPUs draw. `jobs_` keeps those whose pace can be chosen.
  double listen() {
    const Etcd::Listing listing = etcd_.list(keys_.readings);
    for (auto& [key, job] : jobs_) job.gpus.clear();
    double watts = 0;
    for (const auto& [key, text] : listing.values) {
      const std::string host = key.substr(keys_.readings.size());
      try {
        for (const GpuReading& reading : parse_readings(text)) {
          watts += reading.watts;
          if (reading.job.empty()) continue;
          jobs_.try_emplace(reading.job, LiveJob{++ids_, now()})
              .first->second.gpus.emplace_back(host, reading);
        }
      } catch (const InputError& error) {
        status_.say(key, fmt::format("host {}: its readings are left out: {}", host, error.what()));
      }
    }
    std::erase_if(jobs_, [&](const auto& entry) {
      const auto is_fixed = [&](const auto& gpu) { return wanted_.applies && !gpu.second.is_settable; };
      const bool has_a_fixed_gpu = std::ranges::any_of(entry.second.gpus, is_fixed);
      if (has_a_fixed_gpu)
        status_.say(entry.first,
                    fmt::format("job {} is left alone, as an agent of its may not or cannot set clocks",
                                entry.first));
      return has_a_fixed_gpu || entry.second.gpus.empty();
    });
    return watts;
  }

  const LivePower::KnownJob* known(const std::string& key) const {
    const auto found = wanted_.known_jobs.find(key.substr(key.find('/') + 1));
    return found != wanted_.known_jobs.end() ? &found->second : nullptr;
  }

  double relief_of(const std::string& key, int rank) const {
    const auto* told = known(key);
    return told != nullptr && rank < std::ssize(told->reliefs) ? told->reliefs[rank] : 1;
  }

  sim::PowerController::Observed observe(const std::string& key, LiveJob& job) const {
    sim::PowerController::Observed observed{job.id, job.pace, ClockCurve::kLeastClock};
    for (const auto& [host, reading] : job.gpus) {
      observed.watts.push_back(reading.watts);
      // An order shows in the readings after a second or two. The least clock stands for many paces.
      observed.measured_at.push_back(
          reading.pace > ClockCurve::kLeastClock ? reading.pace / relief_of(key, reading.rank) : job.pace);
      observed.iteration_seconds = std::max(observed.iteration_seconds, reading.iteration_seconds);
    }
    if (observed.iteration_seconds)
      job.iterations_done += wanted_.interval.count() / *observed.iteration_seconds;
    if (const auto* told = known(key);
        told != nullptr && told->deadline && told->iterations > job.iterations_done)
      observed.deadline = {told->iterations - job.iterations_done,
                           (*told->deadline - (now() - job.first_seen)).count()};
    return observed;
  }

  void step() {
    const double watts = listen();
    double room = wanted_.budget - watts;
    std::vector<sim::PowerController::Observed> observed;
    for (auto& [key, job] : jobs_) {
      for (const double own : observed.emplace_back(observe(key, job)).watts) room += own;
    }
    const std::vector<double> paces = controller_.step(observed, room, wanted_.interval.count());
    sim::Json shown = sim::Json::array();
    std::map<std::string, Paces> hosts;
    for (const std::string& host : ordered_hosts_) hosts[host];
    auto pace = paces.begin();
    for (auto& [key, job] : jobs_) {
      for (const auto& [host, reading] : job.gpus)
        hosts[host][reading.gpu] = {key,
                                    std::max(*pace * relief_of(key, reading.rank), ClockCurve::kLeastClock)};
      shown.push_back({{"job", key}, {"gpus", job.gpus.size()}, {"pace", *pace}});
      ++pace;
    }
    if (wanted_.applies) {
      give(hosts);
      pace = paces.begin();
      for (auto& [key, job] : jobs_) job.pace = *pace++;
    }
    show(watts, shown);
  }

  void give(const std::map<std::string, Paces>& hosts) {
    constexpr std::size_t kMostInAWrite = 128;
    std::vector<std::vector<Etcd::Change>> writes;
    for (const auto& [host, paces] : hosts) {
      if (writes.empty() || writes.back().size() == kMostInAWrite) writes.emplace_back();
      writes.back().push_back({keys_.clocks + host, serialize(paces), lease_});
      ordered_hosts_.insert(host);
    }
    for (const auto& changes : writes) write_in_leadership(changes);
    std::erase_if(ordered_hosts_, [&](const std::string& host) { return hosts.at(host).empty(); });
  }

  void show(double watts, const sim::Json& jobs) const {
    std::string text =
        fmt::format("The GPUs draw {} of {}.\n", watts_text(watts), watts_text(wanted_.budget));
    for (const sim::Json& job : jobs) {
      text += fmt::format("  job {} on {}: {} {:.0f}% of the clock\n",
                          printable(job["job"].get<std::string>()), counted(job["gpus"], "GPU"),
                          wanted_.applies ? "set to" : "advised", 100 * job["pace"].get<double>());
    }
    if (wanted_.json)
      text = sim::to_line(
          {{"power_w", watts}, {"budget_w", wanted_.budget}, {"applied", wanted_.applies}, {"jobs", jobs}});
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  }

  const LivePower& wanted_;
  const EtcdAccess access_;
  const Keys keys_;
  Etcd etcd_{access_};
  Etcd::Lease lease_;
  std::optional<Etcd::Leadership> leadership_;
  sim::PowerController controller_;
  std::map<std::string, LiveJob> jobs_;
  std::set<std::string> ordered_hosts_;
  std::uint64_t ids_ = 0;
  StatusLog status_;
};

}  // namespace

void keep_within_budget(const LivePower& wanted, const EtcdFlags& etcd) {
  stop_on_signals();
  PowerKeeper(wanted, etcd).run();
}

}  // namespace echelon::cluster
