#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "scheduler/base/units.h"

namespace echelon {

/// The file's content without a UTF-8 byte-order mark.
/// Throws InputError if it cannot be read or holds more than `limit`.
std::string read_input_file(const std::filesystem::path& path, Bytes limit);

/// The regular files that are not hidden, in the order of their names. An empty path is the current folder.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

}  // namespace echelon
