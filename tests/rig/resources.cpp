#include "tests/rig/resources.h"

#include <filesystem>
#include <fstream>

namespace echelon::rig {

Resources Resources::of_this_process() {
  Resources held;
  held.descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                                   std::filesystem::directory_iterator());
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "Threads:") status >> held.threads;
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
