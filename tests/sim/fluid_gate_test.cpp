// Holds the simulator's gate against the plugin's, which runs in virtual time.

#include <gtest/gtest.h>

#include "tests/scheduler/virtual_nic.h"
#include "tests/sim/simulated.h"

namespace echelon::testing {
namespace {

struct Send {
  int megabytes;
  int deadline;
};

constexpr BitRate kRate{100e9};

/// All start at once from rank 0, each to a peer of its own. Returns when each ends.
std::vector<double> simulated_ends(const std::vector<Send>& sends) {
  std::string tasks;
  for (std::size_t index = 0; index < sends.size(); ++index)
    tasks +=
        fmt::format("{{id: s{}, send: {}MB, ranks: [0, {}]}}, ", index, sends[index].megabytes, index + 1);
  const Simulated job(job_of(tasks, "topology: {generate: leaf-spine, hosts_per_leaf: 8, nic: 100Gbps}"));
  JobOrder order;
  for (const Send& send : sends) order.services.push_back({Seconds{send.deadline}});
  return job.run({.classes = 1, .orders = {order}}).jobs[0].first_ends;
}

std::vector<double> real_ends(const std::vector<Send>& sends, unsigned seed) {
  constexpr Nanoseconds kStep = std::chrono::microseconds(100);
  VirtualNic nic({kRate, kRate}, seed);
  std::vector<VirtualNic::Flow*> flows;
  flows.reserve(sends.size());
  for (const Send& send : sends) {
    VirtualNic::Thread& thread =
        nic.add_thread({Deadline::of(Seconds{send.deadline})}, std::chrono::microseconds(3));
    flows.push_back(&nic.add_flow(thread, std::chrono::microseconds(5), send.megabytes * 1'000'000ULL));
  }
  std::vector<double> ends(sends.size());
  for (Seconds now{0}; !std::ranges::all_of(flows, &VirtualNic::Flow::is_idle); now += kStep) {
    for (std::size_t index = 0; index < flows.size(); ++index) {
      if (!flows[index]->is_idle()) ends[index] = Seconds{now + kStep}.count();
    }
    nic.run_for(kStep);
  }
  return ends;
}

TEST(FluidGate, EndsEachSendWhenThePluginsGateDoes) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    std::vector<Send> sends(2 + random() % 3);
    for (Send& send : sends) send = {static_cast<int>(100 + random() % 300), static_cast<int>(random() % 3)};
    const std::vector<double> simulated = simulated_ends(sends);
    const std::vector<double> real = real_ends(sends, seed);
    for (std::size_t index = 0; index < sends.size(); ++index)
      EXPECT_NEAR(simulated[index] / real[index], 1, 0.05) << index;
  }
}

}  // namespace
}  // namespace echelon::testing
