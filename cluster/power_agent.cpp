#include "cluster/power_agent.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/clock.h"

namespace echelon::cluster {
namespace {

constexpr std::chrono::seconds kReadingsLease{10};
/// A reading is the mean of these, as a GPU's power swings within an iteration.
constexpr int kSamples = 10;
constexpr std::chrono::milliseconds kBetweenSamples{100};

/// A tenant that does not use the plugin leaves no report, and a report can name any GPU.
bool has_another_user(const Nvml& nvml, int gpu, unsigned user) {
  return std::ranges::any_of(nvml.processes(gpu), [&](unsigned process) {
    struct stat status {};
    return stat(fmt::format("/proc/{}", process).c_str(), &status) == 0 && status.st_uid != user;
  });
}

}  // namespace

PowerAgent::PowerAgent(const AgentOptions& options, const EtcdAccess& access, const Keys& keys,
                       const std::string& host)
    : orders_(access, keys, host), etcd_(access), readings_key_(keys.readings + host) {
  if (options.allows_clocks) locks_.emplace(nvml_, options.clock_state);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void PowerAgent::see(const JobFolders::LocalJobs& jobs) {
  const std::scoped_lock lock(mutex_);
  jobs_ = jobs;
}

std::vector<GpuReading> PowerAgent::read_gpus() {
  std::vector<GpuReading> readings(nvml_.count());
  std::vector<int> taken(nvml_.count());
  for (int sample = 0; sample < kSamples; ++sample) {
    std::this_thread::sleep_for(kBetweenSamples);
    for (int gpu = 0; gpu < nvml_.count(); ++gpu) {
      if (const auto watts = nvml_.watts(gpu))
        readings[gpu].watts += (*watts - readings[gpu].watts) / ++taken[gpu];
    }
  }
  std::unique_lock lock(mutex_);
  const JobFolders::LocalJobs jobs = jobs_;
  lock.unlock();
  std::vector<std::set<std::string>> users(nvml_.count());
  for (const auto& [key, job] : jobs) {
    const std::optional<double> iteration = JobFolders::iteration_seconds(job);
    for (const auto& report : job.reports) {
      for (const std::string& uuid : report->gpu_uuids) {
        const std::optional<int> gpu = nvml_.number_of(uuid);
        if (!gpu) continue;
        users[*gpu].insert(key);
        readings[*gpu].rank = *report->recording.process.rank;
        readings[*gpu].iteration_seconds = iteration;
      }
    }
  }
  for (int gpu = 0; gpu < nvml_.count(); ++gpu) {
    readings[gpu].gpu = nvml_.uuids()[gpu];
    if (paces_.contains(gpu) && !locks_->has_refused(gpu)) readings[gpu].pace = paces_.at(gpu);
    readings[gpu].is_settable = locks_ && orders_.may_accept() && !locks_->has_refused(gpu) && taken[gpu] > 0;
    if (users[gpu].size() == 1 && !has_another_user(nvml_, gpu, jobs.at(*users[gpu].begin()).user))
      readings[gpu].job = *users[gpu].begin();
  }
  return readings;
}

void PowerAgent::publish(const std::vector<GpuReading>& readings) {
  if (lease_.empty() || !etcd_.renew(lease_)) lease_ = etcd_.grant(kReadingsLease);
  etcd_.write({{readings_key_, serialize(readings), lease_}});
}

void PowerAgent::set_clocks(const std::vector<GpuReading>& readings) {
  paces_.clear();
  for (const auto& [uuid, order] : orders_.in_force()) {
    const std::optional<int> gpu = nvml_.number_of(uuid);
    if (gpu && !order.job.empty() && readings[*gpu].job == order.job) paces_[*gpu] = order.pace;
  }
  locks_->hold(paces_);
}

void PowerAgent::run(const std::stop_token& stop) {
  const auto attempt = [&](const char* failure, const auto& action) {
    try {
      action();
      status_.end(failure);
    } catch (const std::exception& error) {
      status_.say(failure, fmt::format("{}: {}", failure, error.what()));
    }
  };
  while (!stop.stop_requested()) {
    const std::vector<GpuReading> readings = read_gpus();
    attempt("the GPUs' power cannot be published", [&] { publish(readings); });
    if (!locks_) continue;
    attempt("the order for this host's clocks cannot be read", [&] { orders_.refresh(); });
    set_clocks(readings);
  }
}

}  // namespace echelon::cluster
