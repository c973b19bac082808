#include <cerrno>
#include <cstdio>
#include <system_error>

#include "cli/flags/flags.h"

namespace echelon::cli {
namespace {

constexpr int kErrorStatus = 2;

int run(int count, char** arguments) {
  CLI::App app("Echelon finishes a training job's transfers in the order that its GPUs need them.",
               "echelon");
  app.set_version_flag("--version", "echelon " ECHELON_VERSION);
  app.option_defaults()->always_capture_default();
  app.require_subcommand(0, 1);
  app.footer("Examples:\n  echelon doctor\n  echelon sim examples/two-jobs.yaml\n  echelon replay --help");
  Status status;
  for (const auto add : {add_simulator_commands, add_host_commands, add_cluster_commands, add_completion})
    add(app, status);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kErrorStatus;
  }
  if (status) return *status;
  std::fputs(app.help().c_str(), stderr);
  return kErrorStatus;
}

}  // namespace
}  // namespace echelon::cli

int main(int count, char** arguments) {
  try {
    const int status = echelon::cli::run(count, arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "the output could not be written");
    return status;
  } catch (const std::bad_alloc&) {
    std::fputs("echelon: the input needs more memory than this process may have\n", stderr);
    return echelon::cli::kErrorStatus;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "echelon: %s\n", error.what());
    return echelon::cli::kErrorStatus;
  }
}
