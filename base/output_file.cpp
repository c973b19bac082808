#include "base/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/input_error.h"

namespace echelon {
namespace {

constexpr mode_t kAnyoneMayWrite = 0666;  // Less the umask.

// These return 0 or an errno.

int write_and_close(int descriptor, std::string_view content) {
  if (descriptor < 0) return errno;
  int error = 0;
  while (!content.empty() && error == 0) {
    const ssize_t written = write(descriptor, content.data(), content.size());
    if (written >= 0) content.remove_prefix(written);
    if (written < 0 && errno != EINTR) error = errno;
  }
  return close(descriptor) != 0 && error == 0 ? errno : error;
}

int replace(const std::filesystem::path& file, const struct stat* former, std::string_view content) {
  if (former != nullptr && access(file.c_str(), W_OK) != 0) return errno;
  const std::string draft = fmt::format("{}.{}.tmp", file.string(), getpid());
  unlink(draft.c_str());
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              former != nullptr ? S_IRUSR | S_IWUSR : kAnyoneMayWrite);
  if (descriptor >= 0 && former != nullptr) {
    const bool keeps_the_group = fchown(descriptor, former->st_uid, former->st_gid) == 0 ||
                                 fchown(descriptor, static_cast<uid_t>(-1), former->st_gid) == 0;
    fchmod(descriptor, former->st_mode & (S_IRWXU | (keeps_the_group ? S_IRWXG : 0) | S_IRWXO));
  }
  int error = write_and_close(descriptor, content);
  if (error == 0 && rename(draft.c_str(), file.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

}  // namespace

void write_output_file(const std::filesystem::path& file, std::string_view content) {
  struct stat former {};
  const bool exists = lstat(file.c_str(), &former) == 0;
  int error = 0;
  if (exists && !S_ISREG(former.st_mode)) {
    // Renaming over a device, a pipe or a link would replace it instead of writing to it.
    error = write_and_close(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kAnyoneMayWrite),
                            content);
  } else {
    // An interrupt waits, or it would leave the draft behind.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    error = replace(file, exists ? &former : nullptr, content);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  if (error != 0)
    throw InputError({file.string()}, "cannot be written: " + std::generic_category().message(error));
}

}  // namespace echelon
