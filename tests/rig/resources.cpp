#include "tests/rig/resources.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace echelon::rig {

namespace {

/// The kernel still lists a thread for a moment after it has been joined, but flags it as exiting before.
std::int64_t living_threads() {
  constexpr unsigned kExiting = 4;
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), [](const auto& task) {
    std::ifstream stat(task.path() / "stat");
    std::string skipped;
    std::getline(stat, skipped, ')');
    for (int field = 3; field < 9; ++field) stat >> skipped;
    unsigned flags = 0;
    return stat >> flags && (flags & kExiting) == 0;
  });
}

}  // namespace

Resources Resources::of_this_process() {
  Resources held;
  held.descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                                   std::filesystem::directory_iterator());
  held.threads = living_threads();
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> held.resident_kib;
    if (word == "VmPin:") status >> held.pinned_kib;
  }
  if (!std::filesystem::exists("/sys/class/infiniband/rxe0")) return held;
  const std::unique_ptr<FILE, int (*)(FILE*)> listing(popen("rdma -j resource show", "r"), pclose);
  for (const auto& device : nlohmann::json::parse(listing.get()))
    held.queue_pairs += device.at("qp").get<int>();
  return held;
}

}  // namespace echelon::rig
