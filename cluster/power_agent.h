#pragma once

#include <mutex>
#include <thread>

#include "cluster/clock_orders.h"
#include "cluster/job_folders.h"
#include "power/nvml/clock_locks.h"

namespace echelon::cluster {

/// The agent's part in a power budget, on a thread of its own. It publishes what the host's GPUs draw and, if
/// allowed, limits their clocks for as long as it is told to. Its end restores them.
class PowerAgent {
 public:
  /// Throws InputError.
  PowerAgent(const AgentOptions& options, const EtcdAccess& access, const Keys& keys,
             const std::string& host);

  void see(const JobFolders::LocalJobs& jobs);

 private:
  void run(const std::stop_token& stop);
  std::vector<GpuReading> read_gpus();
  void publish(const std::vector<GpuReading>& readings);
  void set_clocks(const std::vector<GpuReading>& readings);

  const Nvml nvml_;
  std::optional<ClockLocks> locks_;
  std::map<int, double> paces_;  // Those in force, by GPU.
  ClockOrders orders_;
  Etcd etcd_;
  Etcd::Lease lease_;
  const std::string readings_key_;
  StatusLog status_;
  std::mutex mutex_;
  JobFolders::LocalJobs jobs_;
  std::jthread thread_;
};

}  // namespace echelon::cluster
