#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "scheduler/base/units.h"

namespace echelon {

/// The file's content without a UTF-8 byte-order mark.
/// Throws InputError if it cannot be read or holds more than `limit`.
std::string read_input_file(const std::filesystem::path& path, Bytes limit);

}  // namespace echelon
