#include "nccl-plugin/base/failure.h"

#include <fmt/core.h>
#include <sys/resource.h>

namespace echelon::plugin {

Failure system_failure(const std::string& action, int error) {
  std::string message = "cannot " + action + ": " + error_text(error);
  if (rlimit limit{}; error == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    message += fmt::format(
        ". The limit on descriptors is {}; raise it with 'ulimit -n', Docker's '--ulimit nofile' or "
        "systemd's "
        "'LimitNOFILE'",
        limit.rlim_cur);
  }
  if (error == ENFILE) message += ". The host has run out of descriptors; raise the sysctl fs.file-max";
  return {abi::Result::system_error, message};
}

}  // namespace echelon::plugin
