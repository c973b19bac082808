#include "bench/driver/rendezvous.h"

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/launcher.h"
#include "nccl-plugin/base/master_address.h"
#include "nccl-plugin/base/settings.h"
#include "workload/job/task.h"

namespace echelon::driver {
namespace {

using plugin::environment;
using plugin::environment_integer;

/// Absent where the launcher does not say.
std::optional<bool> spans_hosts(int ranks) {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (const auto local = environment_integer(name, 1, kMostRanks)) return *local < ranks;
  }
  const auto hosts = environment_integer("SLURM_STEP_NUM_NODES", 1, kMostRanks);
  return hosts ? std::optional(*hosts > 1) : std::nullopt;
}

std::string root_host(int ranks) {
  if (const auto host = environment("MASTER_ADDR")) return *host;
  if (!spans_hosts(ranks).value_or(true)) return "127.0.0.1";
  // mpirun's step has the hosts other than its own.
  const auto step = plugin::is_under_mpirun() ? std::nullopt : environment("SLURM_STEP_NODELIST");
  if (const auto hosts = step ? step : environment("SLURM_JOB_NODELIST")) return first_slurm_host(*hosts);
  throw InputError("rank 0's host is not known; set MASTER_ADDR or pass --master HOST");
}

int root_port() {
  // torchrun's own store has MASTER_PORT. Slurm jobs that share a host differ in their ids.
  if (const auto port = environment_integer("MASTER_PORT", 1, 65534)) return *port + 1;
  return 29501 + environment_integer("SLURM_JOB_ID", 0, 1 << 30).value_or(0) % 1000;
}

/// What the other hosts call this one, given a name for it that means loopback here.
std::string as_others_call(const std::string& host, bool was_typed) {
  const bool is_meant = plugin::is_loopback(host) || lowercase(host) == "localhost";
  if (is_meant && was_typed) return host;
  const auto port = environment_integer("MASTER_PORT", 1, 65534);
  if (const auto called = port ? plugin::address_called_at(*port) : std::nullopt) return *called;
  return is_meant ? host : plugin::outward_address().value_or(host);
}

}  // namespace

plugin::Address rendezvous_address(const std::string& root, int ranks) {
  std::string host = root.empty() ? root_host(ranks) : root;
  std::int64_t port = root_port();
  const std::size_t colon = host.rfind(':');
  if (colon != std::string::npos && (host.find(':') == colon || host[colon - 1] == ']')) {
    port = parse_integer(host.substr(colon + 1)).value_or(0);
    host.resize(colon);
  }
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  if (port < 1 || port > 65535) throw InputError("rank 0's port must be from 1 to 65535");
  const auto resolve = [&](const std::string& name) {
    // Every host must choose the same of a name's addresses. An IPv6 one may carry its interface.
    const std::string chosen =
        name.find('%') == std::string::npos ? plugin::address_of_host(name).value_or("") : name;
    const auto address = plugin::Address::resolve(chosen, static_cast<std::uint16_t>(port));
    if (!address) throw InputError("rank 0's host " + quote(name) + " cannot be resolved");
    return *address;
  };
  const plugin::Address address = resolve(host);
  // Debian and Ubuntu resolve a host's own name to 127.0.1.1.
  if (!plugin::is_loopback(address.host()) || !spans_hosts(ranks).value_or(false)) return address;
  return resolve(as_others_call(host, !root.empty()));
}

std::uint64_t rendezvous_token() {
  if (const auto token = environment("ECHELON_BENCH_TOKEN")) return hash_of(*token);
  std::uint64_t token = 0;
  const auto add = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) token = mix(token, hash_of(environment(name).value_or("")));
  };
  // Only the launcher that started this process is sure to have told all ranks the same.
  add({"ECHELON_JOB"});
  if (environment("RANK")) {
    add({"TORCHELASTIC_RUN_ID", "SLURM_JOB_ID"});
  } else if (environment("OMPI_COMM_WORLD_RANK")) {
    add({"PMIX_NAMESPACE", plugin::kOpenMpiJobKey});
  } else if (plugin::is_under_mpirun()) {
    add({"SLURM_JOB_ID"});
  } else {
    add({"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_SRUN_COMM_PORT"});
  }
  return token;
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
