#pragma once

#include <filesystem>
#include <string_view>

namespace echelon {

/// A reader sees the old file or the new one, and never a part. Nobody gains access to it who had none to
/// the old one. Throws InputError.
void write_output_file(const std::filesystem::path& file, std::string_view content);

}  // namespace echelon
