#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>

#include "base/descriptor.h"
#include "nccl-plugin/base/settings.h"

namespace echelon::plugin {

/// The folder in shared memory where a user's processes, or a group's, meet each other and the agent.
class SharedFolder {
 public:
  /// Where those of all users and groups are, unless ECHELON_SHARED says otherwise, and how their names
  /// begin.
  static constexpr const char* kRoot = "/dev/shm";
  static constexpr const char* kPrefix = "echelon-";

  /// Makes it if need be. Throws InputError if that fails, if others could write in it, or if sharing is off.
  explicit SharedFolder(const Settings& settings);

  const std::filesystem::path& path() const { return path_; }
  std::optional<gid_t> group() const { return group_; }
  /// Opens a regular file for reading and writing, and makes it and the folder if need be. Throws InputError.
  Descriptor open(const std::string& name) const;
  /// Whether it is in memory that a container has to itself.
  bool is_in_a_container() const;

 private:
  void make() const;

  std::filesystem::path path_;
  std::optional<gid_t> group_;
};

}  // namespace echelon::plugin
