#include "nccl-plugin/host/open_folder.h"

#include <fcntl.h>

#include "base/input_error.h"
#include "nccl-plugin/base/failure.h"

namespace echelon::plugin {

OpenFolder::OpenFolder(std::filesystem::path path)
    : path_(std::move(path)), folder_(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) {}

std::optional<struct stat> OpenFolder::status_of(const std::string& name) const {
  struct stat status {};
  if (fstatat(*folder_, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  return status;
}

std::optional<std::string> OpenFolder::read(const std::string& name, const struct stat& status,
                                            Bytes limit) const {
  if (static_cast<std::uint64_t>(status.st_size) > limit.count)
    throw InputError({path_ / name}, "is larger than the limit of " + to_string(limit));
  const Descriptor file(openat(*folder_, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat opened {};
  if (!file && errno != ENOENT) throw InputError({path_ / name}, "cannot be read: " + error_text(errno));
  if (!file || fstat(*file, &opened) != 0 || opened.st_ino != status.st_ino || opened.st_uid != status.st_uid)
    return std::nullopt;
  std::string content(status.st_size, 0);
  if (::read(*file, content.data(), content.size()) != status.st_size) return std::nullopt;
  return content;
}

void OpenFolder::replace(const std::string& name, std::string_view content) const {
  const std::string draft = name + ".tmp";
  remove(draft);
  const Descriptor file(openat(*folder_, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0));
  if (file && fchmod(*file, 0644) == 0 &&
      write(*file, content.data(), content.size()) == std::ssize(content) &&
      renameat(*folder_, draft.c_str(), *folder_, name.c_str()) == 0)
    return;
  const std::string cause = error_text(errno);
  remove(draft);
  throw InputError({path_ / name}, "cannot be written: " + cause);
}

bool OpenFolder::touch(const std::string& name) const {
  return status_of(name) && utimensat(*folder_, name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) == 0;
}

void OpenFolder::remove(const std::string& name) const { unlinkat(*folder_, name.c_str(), 0); }

}  // namespace echelon::plugin
