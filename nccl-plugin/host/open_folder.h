#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "base/descriptor.h"
#include "base/units.h"

namespace echelon::plugin {

/// A folder in which other users may write. No call follows a link, waits on a pipe or writes into an old
/// file.
class OpenFolder {
 public:
  explicit OpenFolder(std::filesystem::path path);

  /// Absent unless it is a regular file.
  std::optional<struct stat> status_of(const std::string& name) const;
  /// The file that `status` describes; absent if another has taken its place. Throws InputError.
  std::optional<std::string> read(const std::string& name, const struct stat& status, Bytes limit) const;
  /// In one step. Whoever can enter the folder can read it. Throws InputError.
  void replace(const std::string& name, std::string_view content) const;
  /// False if it is gone.
  bool touch(const std::string& name) const;
  void remove(const std::string& name) const;

 private:
  std::filesystem::path path_;
  Descriptor folder_;
};

}  // namespace echelon::plugin
