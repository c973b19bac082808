#include "nccl-plugin/base/process.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace echelon::plugin {

int process_id() {
  static int id = [] {
    pthread_atfork(nullptr, nullptr, [] { id = getpid(); });
    return getpid();
  }();
  return id;
}

std::string host_name() {
  std::array<char, 128> buffer{};
  gethostname(buffer.data(), buffer.size() - 1);
  std::string name = buffer.data();
  std::replace(name.begin(), name.end(), '/', '_');
  return name;
}

std::uint64_t namespace_id(const std::string& kind) {
  struct stat status {};
  return stat(("/proc/self/ns/" + kind).c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace echelon::plugin
