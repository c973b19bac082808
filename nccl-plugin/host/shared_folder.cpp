#include "nccl-plugin/host/shared_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/stat.h>

#include <fstream>

#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/failure.h"

namespace echelon::plugin {
namespace {

gid_t group_named(const std::string& name) {
  if (const auto number = parse_integer(name); number && *number >= 0 && *number < UINT32_MAX) return *number;
  std::vector<char> buffer(1 << 20);  // It must hold the names of all members.
  group entry{};
  group* found = nullptr;
  getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) throw InputError("ECHELON_GROUP: there is no group " + quote(name));
  return entry.gr_gid;
}

}  // namespace

SharedFolder::SharedFolder(const Settings& settings) : path_(settings.shared) {
  if (lowercase(settings.shared) == "off") throw InputError("ECHELON_SHARED is off");
  if (!settings.group.empty()) group_ = group_named(settings.group);
  if (path_.empty())
    path_ = fmt::format("{}/{}{}{}", kRoot, kPrefix, group_ ? "g" : "", group_.value_or(geteuid()));
  make();
}

void SharedFolder::make() const {
  const char* name = path_.c_str();
  if (mkdir(name, S_IRWXU) == 0) {
    if (group_ && (chown(name, -1, *group_) != 0 || chmod(name, S_ISGID | S_IRWXU | S_IRWXG) != 0)) {
      const std::string cause = error_text(errno);
      rmdir(name);
      throw InputError({path_}, "cannot be given to ECHELON_GROUP: " + cause);
    }
  } else if (errno != EEXIST) {
    throw InputError({path_}, "cannot be made: " + error_text(errno));
  }
  // Anyone may make a name in /dev/shm.
  struct stat status {};
  if (lstat(name, &status) != 0 || !S_ISDIR(status.st_mode)) throw InputError({path_}, "is not a folder");
  if (status.st_uid != geteuid() && status.st_gid != group_) throw InputError({path_}, "is another user's");
  if ((status.st_mode & (status.st_gid == group_ ? S_IWOTH : S_IWOTH | S_IWGRP)) != 0)
    throw InputError({path_}, "can be written by other users");
}

Descriptor SharedFolder::open(const std::string& name) const {
  make();  // It may have been removed, and another user's put in its place.
  const std::filesystem::path path = path_ / name;
  const mode_t mode = group_ ? 0660 : 0600;
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, mode));
  struct stat status {};
  if (!file || fstat(*file, &status) != 0) throw InputError({path}, "cannot be opened: " + error_text(errno));
  if (!S_ISREG(status.st_mode)) throw InputError({path}, "is not a regular file");
  if (status.st_uid == geteuid()) fchmod(*file, mode);  // Whatever the umask.
  return file;
}

/// Docker, containerd and Podman all give that memory's mount the name "shm".
bool SharedFolder::is_in_a_container() const {
  std::ifstream mounts("/proc/self/mounts");
  bool is_its_own = false;
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() > 1 && (path_.string() + "/").starts_with(fields[1] + "/"))
      is_its_own = fields[0] == "shm";
  }
  return is_its_own;
}

}  // namespace echelon::plugin
