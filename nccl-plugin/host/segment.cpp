#include "nccl-plugin/host/segment.h"

#include <sys/shm.h>

#include <cstdint>

#include "base/input_error.h"
#include "nccl-plugin/base/failure.h"

namespace echelon::plugin {
namespace {

bool give_to_group(int id, gid_t group) {
  shmid_ds status{};
  if (shmctl(id, IPC_STAT, &status) != 0) return false;
  status.shm_perm.gid = group;
  status.shm_perm.mode = 0660;
  return shmctl(id, IPC_SET, &status) == 0;
}

}  // namespace

void Segment::Detach::operator()(void* data) const { shmdt(data); }

Segment Segment::make(std::size_t size, std::optional<gid_t> group) {
  const int id = shmget(IPC_PRIVATE, size, IPC_CREAT | 0600);
  std::optional<Segment> made;
  if (id >= 0 && (!group || give_to_group(id, *group))) made = attach(id, size);
  const int error = errno;
  // Linux keeps a removed segment, and lets others attach it, for as long as any process has it.
  if (id >= 0) shmctl(id, IPC_RMID, nullptr);
  if (!made) throw InputError("System V shared memory cannot be made (see `ipcs -l`): " + error_text(error));
  return std::move(*made);
}

std::optional<Segment> Segment::attach(int id, std::size_t size) {
  shmid_ds status{};
  if (shmctl(id, IPC_STAT, &status) != 0 || status.shm_segsz != size) return std::nullopt;
  void* const data = shmat(id, nullptr, 0);
  if (reinterpret_cast<std::intptr_t>(data) == -1) return std::nullopt;
  return Segment(id, data);
}

bool Segment::exists(int id) {
  shmid_ds status{};
  return shmctl(id, IPC_STAT, &status) == 0 || errno == EACCES;
}

}  // namespace echelon::plugin
