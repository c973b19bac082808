#include "nccl-plugin/transport/dpdk/eal.h"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>
#include <vector>

#include "nccl-plugin/base/threads.h"
#include "nccl-plugin/transport/dpdk/cores.h"

namespace echelon::plugin {
namespace {

struct Log {
  std::mutex mutex;
  std::string text;
};

Log& dpdk_log() {
  static Log& log = *new Log;  // DPDK's thread outlives exit handlers.
  return log;
}

/// DPDK would write to the job's standard output.
void capture_log() {
  const auto write = [](void*, const char* text, std::size_t size) {
    constexpr std::size_t kMostKept = 600;
    Log& log = dpdk_log();
    const std::lock_guard lock(log.mutex);
    log.text.append(text, size);
    log.text.erase(0, log.text.size() - std::min(log.text.size(), kMostKept));
    return static_cast<ssize_t>(size);
  };
  rte_openlog_stream(fopencookie(nullptr, "w", {.write = write}));
}

std::vector<std::string> arguments_for(const PortRequest& request) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::string> arguments{"echelon", cores_argument(allowed), "--no-telemetry",
                                     "--log-level=*:warning", "--file-prefix=echelon"};
  const bool is_virtual = request.device == nullptr || std::string_view(request.device).starts_with("net_");
  if (is_virtual) {
    arguments.insert(arguments.end(), {"--no-huge", "--no-pci", "--no-shconf", "-m", "256"});
  } else {
    arguments.insert(arguments.end(), {"--in-memory", "--allow", request.device});
  }
  arguments.insert(arguments.end(), request.eal.begin(), request.eal.end());
  return arguments;
}

}  // namespace

void start_eal(const PortRequest& request) {
  static pid_t started_in = 0;
  static std::string refusal;
  if (started_in != 0 && started_in != getpid())
    throw std::runtime_error("DPDK cannot be used in a process that was forked after its parent started it");
  if (std::exchange(started_in, getpid()) == 0) {
    static std::vector<std::string>& arguments =
        *new std::vector(arguments_for(request));  // DPDK keeps them.
    std::vector<char*> pointers(arguments.size() + 1);
    std::ranges::transform(arguments, pointers.begin(),
                           [](std::string& argument) { return argument.data(); });
    capture_log();
    // It pins the thread that starts it.
    start_deaf([&] {
      if (rte_eal_init(static_cast<int>(arguments.size()), pointers.data()) < 0 && rte_errno != EALREADY)
        refusal = dpdk_error("start DPDK (see ECHELON_DPDK_EAL)", -rte_errno).what();
    }).join();
  }
  if (!refusal.empty()) throw std::runtime_error(refusal);
}

std::runtime_error dpdk_error(const std::string& action, int code) {
  std::fflush(rte_log_get_stream());
  const std::lock_guard lock(dpdk_log().mutex);
  std::string logged = std::exchange(dpdk_log().text, {});
  std::ranges::replace(logged, '\n', ' ');
  return std::runtime_error("cannot " + action + ": " + rte_strerror(-code) +
                            (logged.empty() ? "" : ". DPDK says: " + logged));
}

}  // namespace echelon::plugin
