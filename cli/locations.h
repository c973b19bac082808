#pragma once

#include <filesystem>
#include <string>

namespace echelon::cli {

/// The folder that holds topologies/ and examples/.
std::filesystem::path data_folder();
/// `chosen`, or else the library that was built with this command.
std::filesystem::path plugin_path(const std::string& chosen);

}  // namespace echelon::cli
