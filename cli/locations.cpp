#include "cli/locations.h"

namespace echelon::cli {
namespace {

/// An installation may be moved, so its parts are found from the command's own place.
std::filesystem::path beside_the_command(const char* relative) {
  return (std::filesystem::read_symlink("/proc/self/exe").parent_path() / relative).lexically_normal();
}

bool is_there(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent);
}

}  // namespace

std::filesystem::path data_folder() {
  const std::filesystem::path installed = beside_the_command(ECHELON_INSTALLED_DATA);
  return is_there(installed / "gpus") ? installed : ECHELON_SOURCE_FOLDER;
}

std::filesystem::path plugin_path(const std::string& chosen) {
  if (!chosen.empty()) return chosen;
  const std::filesystem::path installed =
      beside_the_command(ECHELON_INSTALLED_LIBRARIES "/libnccl-net-echelon.so");
  return is_there(installed) ? installed : beside_the_command("../lib/libnccl-net-echelon.so");
}

std::string or_shipped(const std::string& file) {
  const bool is_shipped = file.starts_with("examples/") && !is_there(file) && is_there(data_folder() / file);
  return is_shipped ? (data_folder() / file).string() : file;
}

}  // namespace echelon::cli
