#include "nccl-plugin/host/shared_table.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/mman.h>

#include <mutex>

#include "base/input_error.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/host/gate_file.h"

namespace echelon::plugin {
namespace {

struct OwnedTable {
  GateTable table;
  /// For each slot, 0 or else one more than the id of its process's own segment.
  std::array<std::atomic<std::uint32_t>, GateTable::kProcesses> owners;
};

struct Joined {
  GateFile file;
  Segment segment;

  OwnedTable& shared() const { return *static_cast<OwnedTable*>(segment.data()); }
};

struct Memberships {
  std::mutex mutex;
  std::optional<Segment> own;  // No other process attaches it, so it exists exactly while this one lives.
  std::vector<Joined> joined;
};

Memberships& memberships = *new Memberships;  // The watcher may outlive exit handlers.

/// Takes and empties the slot, unless a live process has it.
bool try_to_take(OwnedTable& shared, std::size_t slot) {
  std::uint32_t owner = shared.owners.at(slot);
  if (owner != 0 && Segment::exists(static_cast<int>(owner - 1))) return false;
  if (!shared.owners.at(slot).compare_exchange_strong(owner, memberships.own->id() + 1U)) return false;
  shared.table.vacate(slot);
  return true;
}

SharedTable take_a_slot(Joined one) {
  OwnedTable& shared = one.shared();
  if (!memberships.own) memberships.own = Segment::make(1);
  for (std::size_t slot = 0; slot < GateTable::kProcesses; ++slot) {
    if (!try_to_take(shared, slot)) continue;
    memberships.joined.push_back(std::move(one));
    return {shared.table, slot};
  }
  throw InputError({one.file.path()}, fmt::format("has {} processes already", GateTable::kProcesses));
}

/// A child, such as a data loader, may outlive the process, and must not keep its slots for it.
void leave_tables_at_a_fork() {
  pthread_atfork([] { memberships.mutex.lock(); }, [] { memberships.mutex.unlock(); },
                 [] {
                   for (Joined& one : memberships.joined) {
                     void* const address = Segment(std::move(one.segment)).data();
                     static_cast<void>(mmap(address, sizeof(OwnedTable), PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
                   }
                   memberships.joined.clear();
                   memberships.own.reset();
                   memberships.mutex.unlock();
                 });
}

}  // namespace

SharedTable SharedTable::join(const SharedFolder& folder, const std::string& job,
                              const std::string& subject) {
  constexpr int kAttempts = 1000;  // A millisecond apart. The file's writer may be off its core.
  static std::once_flag registered, warned;
  std::call_once(registered, leave_tables_at_a_fork);
  const GateFile file(folder, job, subject, sizeof(OwnedTable));
  if (file.tidy_the_folder()) {
    std::call_once(warned, [] {
      log_warning(
          "this job has processes in another container on this host, which are not ordered against this one. "
          "To share gates, give the containers one IPC namespace (hostIPC: true, or docker run --ipc=host).");
    });
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt > 0) usleep(1000);
    const std::lock_guard lock(memberships.mutex);
    if (std::optional<Segment> segment = file.find_or_make()) return take_a_slot({file, std::move(*segment)});
  }
  throw InputError({file.path()}, "cannot be locked");
}

void SharedTable::clear_the_dead() {
  const std::lock_guard lock(memberships.mutex);
  for (const Joined& one : memberships.joined) {
    OwnedTable& shared = one.shared();
    for (std::size_t slot = 0; slot < GateTable::kProcesses; ++slot) {
      if (shared.owners.at(slot) != 0 && try_to_take(shared, slot)) shared.owners.at(slot) = 0;
    }
  }
}

void SharedTable::keep_the_files() {
  const std::lock_guard lock(memberships.mutex);
  for (Joined& one : memberships.joined) one.file.keep(one.segment);
}

}  // namespace echelon::plugin
