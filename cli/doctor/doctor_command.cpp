#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/locations.h"
#include "nccl-plugin/base/process.h"
#include "sim/report/json.h"

namespace echelon::cli {
namespace {

const char* name_of(Finding::Level level) {
  return std::array{"ok", "warning", "problem"}[static_cast<int>(level)];
}

std::string for_a_shell(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return quoted + "'";
}

std::vector<std::string> exports_for(const std::filesystem::path& plugin) {
  const std::string folder = std::filesystem::absolute(plugin).lexically_normal().parent_path();
  return {"export LD_LIBRARY_PATH=" + for_a_shell(folder) + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
          "export NCCL_NET_PLUGIN=echelon", "export NCCL_NET=Echelon", "export NCCL_NET_PLUGIN_REF_COUNT=1"};
}

}  // namespace

int run_doctor(const DoctorOptions& options) {
  const std::filesystem::path plugin = plugin_path(options.plugin);
  Findings findings;
  apply_nccl_files(findings);
  if (check_variables(findings)) {
    check_plugin(plugin, findings);
    check_shared_memory(findings);
  }
  check_rdma(findings);
  check_descriptors(findings);
  check_nccl(options.nccl, findings);
  check_other_plugins(findings);
  const auto problems = std::ranges::count(findings, Finding::Level::problem, &Finding::level);

  sim::Json object = {
      {"host", plugin::host_name()}, {"problems", problems}, {"exports", exports_for(plugin)}};
  std::string text;
  for (const auto& [subject, finding, level, remedy] : findings) {
    object["findings"].push_back(
        {{"subject", subject}, {"level", name_of(level)}, {"text", finding}, {"remedy", remedy}});
    text += fmt::format("{:<8} {}: {}\n", name_of(level), printable(subject), printable(finding));
    if (!remedy.empty()) text += fmt::format("{:<8} -> {}\n", "", printable(remedy));
  }
  text += fmt::format(
      "\n{} export these on every host. With NCCL_NET, NCCL fails instead of falling back in "
      "silence.\n\n{}\n",
      problems > 0 ? fmt::format("Mend {}, and then", problems > 1 ? "the problems" : "the problem")
                   : "To use Echelon,",
      join(exports_for(plugin), "\n"));
  fmt::print("{}", options.json ? sim::to_line(object) : text);
  return problems > 0 ? 1 : 0;
}

}  // namespace echelon::cli
