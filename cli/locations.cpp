#include "cli/locations.h"

namespace echelon::cli {

std::filesystem::path data_folder() { return ECHELON_DATA_FOLDER; }

std::filesystem::path plugin_path(const std::string& chosen) {
  if (!chosen.empty()) return chosen;
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() /
         "lib/libnccl-net-echelon.so";
}

}  // namespace echelon::cli
