#include "nccl-plugin/driver/launcher.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/settings.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"
#include "scheduler/job/task.h"

namespace echelon::driver {
namespace {

using plugin::Address;
using plugin::environment;
using plugin::environment_integer;
using plugin::Socket;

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

std::string root_host(int ranks) {
  if (const auto host = environment("MASTER_ADDR")) return *host;
  for (const char* name : {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"}) {
    if (const auto hosts = environment(name)) return first_slurm_host(*hosts);
  }
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (environment_integer(name, 1, kMostRanks) == ranks) return "127.0.0.1";
  }
  throw InputError("rank 0's host is not known; set MASTER_ADDR or pass --master HOST");
}

int root_port() {
  // torchrun's own store has MASTER_PORT. Slurm jobs that share a host differ in their ids.
  if (const auto port = environment_integer("MASTER_PORT", 1, 65534)) return *port + 1;
  return 29501 + environment_integer("SLURM_JOB_ID", 0, 1 << 30).value_or(0) % 1000;
}

Address root_address(const std::string& root, int ranks) {
  std::string host = root.empty() ? root_host(ranks) : root;
  std::int64_t port = root_port();
  const std::size_t colon = host.rfind(':');
  if (colon != std::string::npos && (host.find(':') == colon || host[colon - 1] == ']')) {
    port = parse_integer(host.substr(colon + 1)).value_or(0);
    host.resize(colon);
  }
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  if (port < 1 || port > 65535) throw InputError("rank 0's port must be from 1 to 65535");
  const auto address = Address::resolve(host, static_cast<std::uint16_t>(port));
  if (!address) throw InputError("rank 0's host " + quote(host) + " cannot be resolved");
  return *address;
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
  const Socket listener = Socket::listen(Address::from(std::array<std::uint8_t, 4>{127, 0, 0, 1}, 0));
  return run_in_children(ranks, [&](int rank) {
    setenv("NCCL_SOCKET_IFNAME", "=lo", 0);
    setenv("ECHELON_RANK", std::to_string(rank).c_str(), 1);
    Bootstrap bootstrap = rank == 0 ? Bootstrap(listener, ranks, timeout)
                                    : Bootstrap(listener.local_address(), rank, ranks, timeout);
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
  const Address address = root_address(root, ranks);
  // A host's own name often resolves to loopback there, so rank 0 listens on every address.
  const std::vector<std::uint8_t> any(address.octets().size());
  Bootstrap bootstrap = rank == 0
                            ? Bootstrap(Socket::listen(Address::from(any, address.port())), ranks, timeout)
                            : Bootstrap(address, rank, ranks, timeout);
  return main(bootstrap);
}

std::string first_slurm_host(const std::string& host_list) {
  std::string host;
  for (std::size_t i = 0; i < host_list.size() && host_list[i] != ','; ++i) {
    if (host_list[i] != '[') {
      host += host_list[i];
      continue;
    }
    host += host_list.substr(i + 1, host_list.find_first_of(",-]", i) - i - 1);
    i = std::min(host_list.find(']', i), host_list.size());
  }
  return host;
}

}  // namespace echelon::driver
