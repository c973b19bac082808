#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/units.h"

namespace echelon {

/// The file's content without a UTF-8 byte-order mark.
/// Throws InputError if it cannot be read or holds more than `limit`.
std::string read_input_file(const std::filesystem::path& path, Bytes limit);

/// Notes which files this process reads for as long as it lives, so that no output need replace one. There
/// is one at a time.
class FilesRead {
 public:
  FilesRead();
  FilesRead(const FilesRead&) = delete;
  ~FilesRead();

  /// For readers that do not use read_input_file(). Thread-safe.
  static void note(const std::filesystem::path& file);
  /// By any name.
  bool contains(const std::filesystem::path& file) const;

 private:
  std::mutex mutex_;
  std::set<std::filesystem::path> files_;
};

/// The regular files that are not hidden, in the order of their names. An empty path is the current folder.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

}  // namespace echelon
