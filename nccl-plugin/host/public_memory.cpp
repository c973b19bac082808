#include "nccl-plugin/host/public_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>
#include <new>

namespace echelon::plugin {
namespace {

constexpr int kReadAndWrite = PROT_READ | PROT_WRITE;
constexpr int kDescriptorBits = 20;  // Of a ticket. The rest count publications.
constexpr int kDescriptorMask = (1 << kDescriptorBits) - 1;

}  // namespace

PublicMemory::PublicMemory(const char* name, std::size_t size)
    : name_(name),
      size_(size),
      data_(mmap(nullptr, size, kReadAndWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (data_ == MAP_FAILED) throw std::bad_alloc();
}

PublicMemory::~PublicMemory() { munmap(data_, size_); }

void PublicMemory::clear() {
  file_ = Descriptor();
  static_cast<void>(mmap(data_, size_, kReadAndWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
}

bool PublicMemory::map(const Descriptor& file) {
  if (mmap(data_, size_, kReadAndWrite, MAP_SHARED | MAP_FIXED, *file, 0) != MAP_FAILED) return true;
  clear();
  return false;
}

PublicMemory::Ticket PublicMemory::publish() {
  clear();
  Descriptor file(memfd_create(name_, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // Sealed, since shrinking it would be fatal to whoever has it mapped.
  if (!file || *file >= kDescriptorMask || ftruncate(*file, static_cast<off_t>(size_)) != 0 ||
      fcntl(*file, F_ADD_SEALS, F_SEAL_SHRINK) != 0 || !map(file))
    return 0;
  file_ = std::move(file);
  return Ticket{++publications_} << kDescriptorBits | (*file_ + 1);
}

bool PublicMemory::view(int process, Ticket ticket) {
  const auto is_ours = [&](const std::string& link) {
    std::error_code absent;
    return std::filesystem::read_symlink(link, absent) == fmt::format("/memfd:{} (deleted)", name_);
  };
  // Opening anything else, such as a device, could have effects.
  const std::string link =
      fmt::format("/proc/{}/fd/{}", process, static_cast<int>(ticket & kDescriptorMask) - 1);
  if (!is_ours(link)) return false;
  const Descriptor file(open(link.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  const int seals = file ? fcntl(*file, F_GET_SEALS) : -1;
  return seals > 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(*file, &status) == 0 &&
         status.st_size == static_cast<off_t>(size_) && map(file);
}

}  // namespace echelon::plugin
