#include "nccl-plugin/hints/hints.h"

#include "nccl-plugin/abi/boundary.h"
#include "nccl-plugin/hints/include/echelon/hints.h"

namespace echelon::plugin {
namespace {

std::atomic<bool> marked{false};

void set_role(int role) {
  Hints::of_this_thread().role = role == ECHELON_ROLE_BLOCKING ? std::optional(Role::blocking)
                                 : role == ECHELON_ROLE_GATHER ? std::optional(Role::gather)
                                 : role == ECHELON_ROLE_BULK   ? std::optional(Role::bulk)
                                                               : std::nullopt;
}

void set_deadline(double seconds) {
  Hints::of_this_thread().deadline = seconds >= 0 ? std::optional(Seconds{seconds}) : std::nullopt;
}

}  // namespace

Hints& Hints::of_this_thread() {
  thread_local Hints hints;
  return hints;
}

bool Hints::take_mark() { return marked.exchange(false); }

extern "C" {
ECHELON_EXPORT constinit echelon_hints_v1 echelonHints_v1{[] { marked = true; }, set_role, set_deadline};
}

}  // namespace echelon::plugin
