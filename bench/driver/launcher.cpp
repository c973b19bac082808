#include "bench/driver/launcher.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "base/input_error.h"
#include "bench/driver/rendezvous.h"
#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/settings.h"
#include "workload/job/task.h"

namespace echelon::driver {
namespace {

using plugin::Address;
using plugin::environment;
using plugin::environment_integer;

[[noreturn]] void be_child(int index, pid_t parent, const std::function<int(int)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int status = 1;
  try {
    if (getppid() == parent) status = body(index);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "echelon: rank %d: %s\n", index, error.what());
    status = 2;
  }
  std::fflush(nullptr);
  _exit(status);
}

Bootstrap meet_at(const Address& address, Bootstrap::Arrival own, Seconds timeout) {
  if (own.rank != 0) return {address, own, timeout};
  std::optional<Bootstrap::Listener> listener;
  try {
    listener.emplace(address);
  } catch (const plugin::Failure& failure) {
    throw InputError(std::string(failure.what()) +
                     ". Give rank 0 an address of its own host, and a free port, with --master");
  }
  return {*listener, own, timeout};
}

}  // namespace

int run_in_children(int count, const std::function<int(int)>& body) {
  std::fflush(nullptr);
  const pid_t parent = getpid();
  std::set<pid_t> children;
  for (int index = 0; index < count; ++index) {
    const pid_t child = fork();
    if (child < 0) throw plugin::system_failure("start a rank");
    if (child == 0) be_child(index, parent, body);
    children.insert(child);
  }
  int outcome = 0;
  while (!children.empty()) {
    int status = 0;
    const pid_t child = wait(&status);
    if (child < 0 && errno != EINTR) throw plugin::system_failure("wait for a rank");
    if (children.erase(child) == 0 || status == 0 || outcome != 0) continue;
    if (WIFSIGNALED(status))
      std::fprintf(stderr, "echelon: a rank was ended by signal %d\n", WTERMSIG(status));
    outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    for (const pid_t other : children) kill(other, SIGKILL);
  }
  return outcome;
}

int run_local_ranks(int ranks, Seconds timeout, const RankMain& main) {
  constexpr std::array<std::uint8_t, 4> kLoopback{127, 0, 0, 1};
  Bootstrap::Listener listener(Address::from(kLoopback, 0));
  const std::uint64_t token = draw_number();
  return run_in_children(ranks, [&](int rank) {
    setenv("NCCL_SOCKET_IFNAME", "=lo", 0);
    setenv("ECHELON_RANK", std::to_string(rank).c_str(), 1);
    const Bootstrap::Arrival own{token, rank, ranks};
    Bootstrap bootstrap = rank == 0 ? Bootstrap(listener, own, timeout)
                                    : Bootstrap(Address::from(kLoopback, listener.port()), own, timeout);
    return main(bootstrap);
  });
}

std::optional<int> launched_ranks() {
  if (!plugin::launcher_rank()) return std::nullopt;
  for (const char* name : {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto ranks = environment_integer(name, 1, kMostRanks)) return ranks;
  }
  // A batch script has SLURM_NTASKS too, but no step and no other rank running.
  if (environment("SLURM_JOB_ID") && !environment("SLURM_STEP_ID")) return std::nullopt;
  return environment_integer("SLURM_NTASKS", 1, kMostRanks);
}

int run_launched_rank(const std::string& root, Seconds timeout, const RankMain& main) {
  const int rank = plugin::launcher_rank().value();
  const int ranks = launched_ranks().value();
  if (rank >= ranks)
    throw InputError("the launcher's variables make this rank " + std::to_string(rank) + " of " +
                     std::to_string(ranks));
  const Address address = rendezvous_address(root, ranks);
  // Ranks that meet on loopback are all on this host, so the plugin need not listen elsewhere either.
  if (address.host().starts_with("127.") || address.host() == "::1") setenv("NCCL_SOCKET_IFNAME", "=lo", 0);
  Bootstrap bootstrap = meet_at(address, {rendezvous_token(), rank, ranks}, timeout);
  return main(bootstrap);
}

}  // namespace echelon::driver
