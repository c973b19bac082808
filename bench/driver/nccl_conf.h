// NCCL's configuration files. It copies their lines into the environment before it loads a plugin.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace echelon::driver {

struct ConfLine {
  int number = 0;
  std::string name;
  std::string value;
  std::string mistake;  ///< Empty unless NCCL reads the line otherwise than its writer will have meant.
};

/// As NCCL does, this cuts each line at its first "=" and trims nothing.
std::vector<ConfLine> parse_nccl_conf(std::string_view text);

/// The user's file, which is NCCL_CONF_FILE or else is in HOME, and then the system's. They need not exist.
std::vector<std::filesystem::path> nccl_conf_files();

/// Sets the file's variables, except those that are set already, and returns its lines. Absent if it cannot
/// be opened. Throws InputError above 1 MB.
std::optional<std::vector<ConfLine>> apply_nccl_conf(const std::filesystem::path& file);

}  // namespace echelon::driver
