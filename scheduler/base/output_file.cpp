#include "scheduler/base/output_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "scheduler/base/input_error.h"

namespace echelon {

void write_output_file(const std::filesystem::path& file, std::string_view content) {
  namespace fs = std::filesystem;
  std::error_code error;
  // Renaming over a device, a pipe or a link would replace it instead of writing to it.
  const fs::file_status status = fs::symlink_status(file, error);
  const bool replace = !fs::exists(status) || fs::is_regular_file(status);
  const fs::path draft = replace ? fs::path(fmt::format("{}.{}.tmp", file.string(), getpid())) : file;
  std::ofstream stream(draft, std::ios::binary);
  stream << content;
  stream.close();
  error = stream ? std::error_code() : std::error_code(errno, std::generic_category());
  if (!error && replace) fs::rename(draft, file, error);
  if (!error) return;
  const std::string cause = error.message();
  if (replace) fs::remove(draft, error);
  throw InputError({file.string()}, "cannot be written: " + cause);
}

}  // namespace echelon
