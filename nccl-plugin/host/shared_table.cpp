#include "nccl-plugin/host/shared_table.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <mutex>

#include "nccl-plugin/base/failure.h"
#include "scheduler/base/hash.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/input_file.h"

namespace echelon::plugin {
namespace {

struct Joined {
  std::filesystem::path path;
  ino_t inode;
  GateTable* table;
};

std::mutex joined_mutex;
std::vector<Joined>& joined = *new std::vector<Joined>;  // The watcher may outlive exit handlers.

/// Never waits, since the holder may be frozen.
bool try_lock(const Descriptor& file, std::size_t first_slot, std::size_t slots) {
  struct flock range {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(first_slot),
    .l_len = static_cast<off_t>(slots)
  };
  return fcntl(*file, F_OFD_SETLK, &range) == 0;
}

Descriptor reopen(const std::filesystem::path& path) {
  return Descriptor(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

struct stat status_of(const Descriptor& file) {
  struct stat status {};
  fstat(*file, &status);
  return status;
}

void remove_unused_tables(const SharedFolder& folder) {
  for (const std::filesystem::path& path : files_in(folder.path())) {
    if (path.extension() != ".gate") continue;
    const Descriptor file = reopen(path);
    if (file && try_lock(file, 0, GateTable::kProcesses) && status_of(file).st_nlink > 0)
      unlink(path.c_str());
  }
}

/// A child, such as a data loader, may outlive the process, and must not keep its slots for it.
void leave_tables_at_a_fork() {
  pthread_atfork([] { joined_mutex.lock(); }, [] { joined_mutex.unlock(); },
                 [] {
                   for (const Joined& one : joined) {
                     static_cast<void>(mmap(one.table, sizeof(GateTable), PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
                   }
                   joined.clear();
                   joined_mutex.unlock();
                 });
}

}  // namespace

SharedTable SharedTable::join(const SharedFolder& folder, const std::string& job,
                              const std::string& subject) {
  constexpr int kAttempts = 20;  // Another process may be removing the file as unused.
  const std::string name =
      fmt::format("{:016x}.v{}.gate", mix(hash_of(job), hash_of(subject)), GateTable::kVersion);
  const std::filesystem::path path = folder.path() / name;
  static std::once_flag registered;
  std::call_once(registered, leave_tables_at_a_fork);
  remove_unused_tables(folder);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt > 0) usleep(500);
    const Descriptor file = folder.open(name);
    std::size_t slot = 0;
    while (slot < GateTable::kProcesses && !try_lock(file, slot, 1)) ++slot;
    if (slot == GateTable::kProcesses || status_of(file).st_nlink == 0) continue;

    // Memory that is missing later would be a fatal signal, and not an error.
    if (const int error = posix_fallocate(*file, 0, sizeof(GateTable)))
      throw InputError({path}, "cannot be filled: " + error_text(error));
    void* memory =
        mmap(nullptr, sizeof(GateTable), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, *file, 0);
    if (memory == MAP_FAILED) throw InputError({path}, "cannot be mapped: " + error_text(errno));
    auto* table = static_cast<GateTable*>(memory);
    table->vacate(slot);
    const std::lock_guard lock(joined_mutex);
    joined.push_back({path, status_of(file).st_ino, table});
    return {*table, slot};
  }
  throw InputError({path},
                   fmt::format("cannot be locked, or has {} processes already", GateTable::kProcesses));
}

void SharedTable::clear_the_dead() {
  const std::lock_guard lock(joined_mutex);
  for (const auto& [path, inode, table] : joined) {
    const std::uint16_t present = *table->present;
    if (std::popcount(present) < 2) continue;
    const Descriptor file = reopen(path);
    if (!file || status_of(file).st_ino != inode) continue;
    for (std::size_t slot = 0; slot < GateTable::kProcesses; ++slot) {
      if ((present >> slot & 1) != 0 && try_lock(file, slot, 1)) table->vacate(slot);
    }
  }
}

}  // namespace echelon::plugin
