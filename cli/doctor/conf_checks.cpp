#include <fmt/core.h>

#include <algorithm>

#include "cli/doctor/checks.h"
#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/driver/nccl_conf.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"

namespace echelon::cli {
namespace {

constexpr const char* kConfSubject = "NCCL's files";

void apply_conf_file(const std::filesystem::path& file, Findings& findings) {
  constexpr int kMostMistakes = 10;
  const auto lines = driver::apply_nccl_conf(file);
  if (!lines) {
    std::error_code unknown;
    if (std::filesystem::exists(file, unknown) || plugin::environment("NCCL_CONF_FILE") == file.string())
      findings.warning(kConfSubject, file.string() + " cannot be read, so NCCL goes on without it",
                       "Check its name and its permissions.");
    return;
  }
  std::vector<std::string> in_force;
  int mistakes = 0;
  for (const auto& [number, name, value, mistake] : *lines) {
    if (!mistake.empty() && ++mistakes <= kMostMistakes) {
      findings.warning(kConfSubject, fmt::format("{}:{}: {}", file.string(), number, mistake),
                       "Write NAME=VALUE and nothing else on the line, in plain text with Unix line ends.");
    }
    const char* const present = std::getenv(name.c_str());
    if (mistake.empty() && !trim(name).starts_with('#') && present != nullptr && value == present)
      in_force.push_back(name);
  }
  findings.ok(kConfSubject,
              fmt::format("{} sets {}", file.string(), in_force.empty() ? "nothing" : join(in_force)));
}

/// Users expect ~/.nccl.conf to follow HOME, which containers and batch systems often change.
void add_the_file_in_home(std::vector<std::filesystem::path>& files, Findings& findings) {
  const auto home = plugin::environment("HOME");
  if (!home || plugin::environment("NCCL_CONF_FILE")) return;
  const std::filesystem::path file = std::filesystem::path(*home) / ".nccl.conf";
  std::error_code absent;
  if (!std::filesystem::exists(file, absent) || std::filesystem::equivalent(file, files[0], absent)) return;
  const bool has_another = files.size() > 1 && std::filesystem::exists(files[0], absent);
  findings.warning(
      kConfSubject,
      fmt::format("NCCL looks in the account's home folder and not in HOME, so it will miss {}. These checks {}",
                  file.string(), has_another ? "leave it out too" : "use it all the same"),
      "export NCCL_CONF_FILE=" + file.string());
  if (!has_another) files.insert(files.begin(), file);
}

}  // namespace

void apply_nccl_files(Findings& findings) {
  std::vector<std::filesystem::path> files = driver::nccl_conf_files();
  add_the_file_in_home(files, findings);
  for (const std::filesystem::path& file : files) {
    try {
      apply_conf_file(file, findings);
    } catch (const InputError& error) {
      findings.problem(kConfSubject, error.what(), "Check that it is the file that you meant.");
    }
  }
}

}  // namespace echelon::cli
