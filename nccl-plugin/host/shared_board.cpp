#include "nccl-plugin/host/shared_board.h"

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
  Board* board;
};

std::mutex joined_mutex;
std::vector<Joined>& joined = *new std::vector<Joined>;  // The watcher may outlive exit handlers.

/// Never waits, since the holder may be frozen.
bool try_lock(const Descriptor& file, std::size_t first_part, std::size_t parts) {
  struct flock range {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(first_part),
    .l_len = static_cast<off_t>(parts)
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

void remove_unused_boards(const SharedFolder& folder) {
  for (const std::filesystem::path& path : files_in(folder.path())) {
    if (path.extension() != ".gate") continue;
    const Descriptor file = reopen(path);
    if (file && try_lock(file, 0, Board::kParts) && status_of(file).st_nlink > 0) unlink(path.c_str());
  }
}

/// A child, such as a data loader, may outlive the process, and must not keep its parts for it.
void leave_boards_at_a_fork() {
  pthread_atfork([] { joined_mutex.lock(); }, [] { joined_mutex.unlock(); },
                 [] {
                   for (const Joined& one : joined) {
                     static_cast<void>(mmap(one.board, sizeof(Board), PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
                   }
                   joined.clear();
                   joined_mutex.unlock();
                 });
}

}  // namespace

SharedBoard SharedBoard::join(const SharedFolder& folder, const std::string& nic) {
  constexpr int kAttempts = 20;  // Another process may be removing the file as unused.
  const std::string name = fmt::format("{:016x}.v{}.gate", hash_of(nic), Board::kVersion);
  const std::filesystem::path path = folder.path() / name;
  static std::once_flag registered;
  std::call_once(registered, leave_boards_at_a_fork);
  remove_unused_boards(folder);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt > 0) usleep(500);
    const Descriptor file = folder.open(name);
    std::size_t part = 0;
    while (part < Board::kParts && !try_lock(file, part, 1)) ++part;
    if (part == Board::kParts || status_of(file).st_nlink == 0) continue;

    // Memory that is missing later would be a fatal signal, and not an error.
    if (const int error = posix_fallocate(*file, 0, sizeof(Board)))
      throw InputError({path}, "cannot be filled: " + error_text(error));
    void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, *file, 0);
    if (memory == MAP_FAILED) throw InputError({path}, "cannot be mapped: " + error_text(errno));
    auto* board = static_cast<Board*>(memory);
    board->vacate(part);
    const std::lock_guard lock(joined_mutex);
    joined.push_back({path, status_of(file).st_ino, board});
    return {*board, part};
  }
  throw InputError({path}, fmt::format("cannot be locked, or has {} processes already", Board::kParts));
}

void SharedBoard::clear_the_dead() {
  const std::lock_guard lock(joined_mutex);
  for (const auto& [path, inode, board] : joined) {
    const std::uint16_t present = *board->present;
    if (std::popcount(present) < 2) continue;
    const Descriptor file = reopen(path);
    if (!file || status_of(file).st_ino != inode) continue;
    for (std::size_t part = 0; part < Board::kParts; ++part) {
      if ((present >> part & 1) != 0 && try_lock(file, part, 1)) board->vacate(part);
    }
  }
}

}  // namespace echelon::plugin
