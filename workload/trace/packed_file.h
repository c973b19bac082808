#pragma once

#include <filesystem>
#include <string>

namespace echelon {

/// Spare capacity after the content, which simdjson reads into.
constexpr std::size_t kFilePadding = 64;

/// A file's content, unpacked if it is gzipped, without a UTF-8 byte-order mark.
/// Throws InputError if it cannot be read, is cut short or is too large, before or after unpacking.
std::string read_packed_file(const std::filesystem::path& path);
/// As much of that as telling its format takes.
std::string read_packed_head(const std::filesystem::path& path);

}  // namespace echelon
