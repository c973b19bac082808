#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "base/input_error.h"
#include "base/text.h"
#include "cli/doctor/checks.h"
#include "nccl-plugin/host/segment.h"
#include "nccl-plugin/host/shared_folder.h"

namespace echelon::cli {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

std::string first_line_of(const fs::path& file) {
  std::string line;
  std::ifstream stream(file);
  std::getline(stream, line);
  return line;
}

/// Returns whether it is up.
bool check_port(const std::string& name, const fs::path& port, Findings& findings) {
  const std::string state = first_line_of(port / "state");
  if (!state.ends_with("ACTIVE")) {
    findings.warning("RDMA", fmt::format("{} is not up ({})", name, state),
                     "If jobs should use it, check its cable and the subnet manager.");
    return false;
  }
  std::vector<std::string> gids;
  for (const fs::path& file : entries_of(port / "gids")) {
    const std::string type = first_line_of(port / "gid_attrs/types" / file.filename());
    const std::string gid = first_line_of(file);
    if (!gid.empty() && !gid.ends_with("0000:0000:0000:0000"))
      gids.push_back(fmt::format("{} = {} ({})", file.filename().string(), gid, type));
  }
  findings.ok("RDMA",
              fmt::format("{} is up at {}, with GIDs {}", name, first_line_of(port / "rate"), join(gids)));
  return true;
}

void check_locked_memory(bool has_rdma, Findings& findings) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return findings.ok("locked memory", "unlimited");
  const std::string text = "limited to " + to_string(Bytes{limit.rlim_cur});
  if (!has_rdma) return findings.ok("locked memory", text + ", which matters only for RDMA");
  findings.warning(
      "locked memory", text + "; without CAP_IPC_LOCK, registering more than that fails",
      "ulimit -l unlimited; or LimitMEMLOCK=infinity in slurmd's unit; or docker run --ulimit memlock=-1");
}

}  // namespace

bool check_variables(Findings& findings) {
  std::vector<std::string> names = {"ECHELON_CACHE", "ECHELON_BUILD", "ECHELON_TEST_DATA", "ECHELON_FLAGS",
                                    "ECHELON_BENCH_TOKEN"};
  std::ranges::transform(plugin::setting_table(), std::back_inserter(names), &plugin::Setting::name);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::string_view(*entry).find('='));
    if (lowercase(name).starts_with("echelon_") && std::ranges::count(names, name) == 0)
      findings.problem("variables", quote(name) + " is not a setting, and is ignored",
                       "Unset it; " + suggest(name, names));
  }
  try {
    plugin::Settings::from_environment();
    return true;
  } catch (const InputError& error) {
    findings.problem("variables", error.what(),
                     "Correct or unset it; the plugin refuses to start otherwise.");
    return false;
  }
}

void check_rdma(Findings& findings) {
  bool has_rdma = false;
  for (const fs::path& device : entries_of("/sys/class/infiniband")) {
    for (const fs::path& port : entries_of(device / "ports"))
      has_rdma |= check_port(device.filename().string() + ":" + port.filename().string(), port, findings);
  }
  if (!has_rdma) findings.ok("RDMA", "no port is up");
  check_locked_memory(has_rdma, findings);
}

void check_descriptors(Findings& findings) {
  constexpr rlim_t kForAPeer = 5;  // On TCP, with two channels each way.
  constexpr rlim_t kAmple = 16384;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  // NCCL raises its own limit to the hard one.
  const std::string text = fmt::format("a process may have {}", limit.rlim_max);
  if (limit.rlim_max >= kAmple) return findings.ok("descriptors", text);
  findings.warning(
      "descriptors",
      fmt::format("{}, which on TCP is enough for about {} peers", text, limit.rlim_max / kForAPeer),
      "ulimit -n 1048576; or LimitNOFILE=1048576 in slurmd's unit; or docker run --ulimit nofile=1048576");
}

void check_shared_memory(Findings& findings) {
  constexpr Bytes kAmple{256'000'000};
  const plugin::Settings settings = plugin::Settings::from_environment();
  if (lowercase(settings.shared) == "off")
    return findings.ok("shared memory", "off, so each process orders only its own sends");
  try {
    const plugin::SharedFolder folder(settings);
    plugin::Segment::make(1, folder.group());
    std::error_code unknown;
    const Bytes free{fs::space(folder.path(), unknown).available};
    const std::string text = fmt::format("{} has {} free", folder.path().string(), to_string(free));
    if (free < kAmple) {
      findings.warning(
          "shared memory", text + ", and NCCL needs some too",
          "docker run --shm-size=1g; in Kubernetes, mount an emptyDir with medium: Memory there");
    } else if (folder.is_in_a_container()) {
      findings.warning(
          "shared memory", text + ", but other containers and the agent cannot see it",
          "If jobs share this host, mount a folder of its /dev/shm, set ECHELON_SHARED to it, and use the "
          "host's IPC namespace.");
    } else {
      findings.ok("shared memory", text);
    }
  } catch (const InputError& error) {
    findings.warning("shared memory", error.what(),
                     "Set ECHELON_SHARED to a folder in memory that only you can write; otherwise each "
                     "process orders only its own sends.");
  }
}

}  // namespace echelon::cli
