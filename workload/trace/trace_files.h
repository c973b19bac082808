#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "workload/trace/notes.h"

namespace echelon {

enum class FileKind {
  other,
  chakra,
  recording,
  kineto,
  aicb_workload,
  aicb_calls,
  coflows,
  groups,
  host_trace,
  event_list
};

/// From the start of a file's content.
FileKind kind_of_content(std::string_view head);

/// The files of one trace.
struct TraceFiles {
  struct File {
    std::filesystem::path path;
    std::optional<int> rank;  ///< As its name gives it.
  };

  FileKind kind = FileKind::other;
  std::vector<File> files;  ///< By rank, and then by name.
  std::optional<std::filesystem::path> groups;
  int highest_sibling = 0;  ///< Of one Chakra file: the highest rank among the files named like it.

  /// From a file, a folder, or the prefix of Chakra files. Throws InputError.
  static TraceFiles at(const std::filesystem::path& path, Notes& notes);
};

}  // namespace echelon
