#include "cli/cluster/steward.h"

#include <fmt/core.h>

#include "nccl-plugin/base/clock.h"
#include "scheduler/base/input_error.h"

namespace echelon::cli {
namespace {

constexpr std::chrono::seconds kReadingsLease{10};
/// Orders hold through a shorter loss of etcd.
constexpr std::chrono::seconds kOrdersLife{10};
/// A reading is the mean of these, as a GPU's power swings within an iteration.
constexpr int kSamples = 10;
constexpr std::chrono::milliseconds kBetweenSamples{100};

}  // namespace

Steward::Steward(const AgentOptions& options, const EtcdAccess& access, const Keys& keys,
                 const std::string& host)
    : etcd_(access), readings_key_(keys.readings + host), clocks_key_(keys.clocks + host) {
  if (options.allows_clocks) locks_.emplace(nvml_, options.clock_state);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Steward::see(const JobFolders::LocalJobs& jobs) {
  const std::scoped_lock lock(mutex_);
  jobs_ = jobs;
}

std::vector<GpuReading> Steward::read_gpus() {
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
      const int gpu = report->gpu.value_or(nvml_.count() == 1 ? 0 : -1);
      if (gpu < 0 || gpu >= nvml_.count()) continue;
      users[gpu].insert(key);
      readings[gpu].rank = *report->recording.process.rank;
      readings[gpu].iteration_seconds = iteration;
    }
  }
  for (int gpu = 0; gpu < nvml_.count(); ++gpu) {
    readings[gpu].gpu = gpu;
    readings[gpu].is_settable = locks_ && !locks_->has_refused(gpu) && taken[gpu] > 0;
    if (users[gpu].size() == 1) readings[gpu].job = *users[gpu].begin();
  }
  return readings;
}

void Steward::publish(const std::vector<GpuReading>& readings) {
  if (lease_.empty() || !etcd_.renew(lease_)) lease_ = etcd_.grant(kReadingsLease);
  etcd_.write({{readings_key_, serialize(readings), lease_}});
}

Paces Steward::orders() {
  const auto found = etcd_.list(clocks_key_).values;
  try {
    if (found.contains(clocks_key_)) return parse_paces(found.at(clocks_key_));
  } catch (const InputError& error) {
    remarks_.say("orders", fmt::format("the order for this host's clocks is refused: {}", error.what()));
  }
  return {};
}

void Steward::run(const std::stop_token& stop) {
  Nanoseconds heard_at = plugin::now();
  while (!stop.stop_requested()) {
    try {
      publish(read_gpus());
      if (locks_) locks_->hold(orders());
      heard_at = plugin::now();
      remarks_.end("etcd");
    } catch (const std::exception& error) {
      remarks_.say("etcd", fmt::format("the GPUs' power cannot be published: {}", error.what()));
      if (locks_ && plugin::now() - heard_at > kOrdersLife) locks_->hold({});
    }
  }
}

}  // namespace echelon::cli
