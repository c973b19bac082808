#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include "base/input_error.h"
#include "base/text.h"
#include "bench/driver/nccl_conf.h"
#include "cli/doctor/checks.h"
#include "nccl-plugin/base/settings.h"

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

/// Containers and batch systems often change HOME.
void check_the_accounts_home(Findings& findings) {
  const passwd* const account = getpwuid(getuid());
  if (account == nullptr || plugin::environment("NCCL_CONF_FILE")) return;
  const auto home = plugin::environment("HOME");
  const std::filesystem::path theirs = std::filesystem::path(account->pw_dir) / ".nccl.conf";
  const std::filesystem::path ours = home ? std::filesystem::path(*home) / ".nccl.conf" : "";
  std::error_code absent;
  const bool has_ours = std::filesystem::exists(ours, absent);
  if ((!has_ours && !std::filesystem::exists(theirs, absent)) ||
      std::filesystem::equivalent(ours, theirs, absent))
    return;
  findings.warning(
      kConfSubject,
      fmt::format("these checks go by HOME, as NCCL 2.30.7 does, but NCCL 2.29.3 and earlier read {}",
                  theirs.string()),
      "export NCCL_CONF_FILE=" + (has_ours ? ours : theirs).string());
}

}  // namespace

void apply_nccl_files(Findings& findings) {
  check_the_accounts_home(findings);
  for (const std::filesystem::path& file : driver::nccl_conf_files()) {
    try {
      apply_conf_file(file, findings);
    } catch (const InputError& error) {
      findings.problem(kConfSubject, error.what(), "Check that it is the file that you meant.");
    }
  }
}

}  // namespace echelon::cli
