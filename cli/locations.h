#pragma once

#include <filesystem>
#include <string>

namespace echelon::cli {

/// The folder that holds topologies/, gpus/, models/ and examples/.
std::filesystem::path data_folder();
/// `chosen`, or else the library that was built with this command.
std::filesystem::path plugin_path(const std::string& chosen);
/// `file`, unless it is like examples/NAME and only the shipped examples have it.
std::string or_shipped(const std::string& file);

}  // namespace echelon::cli
