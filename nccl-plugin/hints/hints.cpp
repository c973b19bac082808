#include "nccl-plugin/hints/hints.h"

#include <bit>
#include <cmath>

#include "nccl-plugin/base/boundary.h"
#include "nccl-plugin/hints/include/echelon/hints.h"

namespace echelon::plugin {
namespace {

std::atomic<bool> marked{false};

// A handle is this mark, two bits for the role, and the deadline without its sign and lowest bits.
constexpr std::uint64_t kHintsMark = 0xed;
constexpr int kDeadlineBits = 54;
constexpr std::uint64_t kNoDeadline = (std::uint64_t{1} << kDeadlineBits) - 1;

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

void* Hints::as_a_handle() const {
  const std::uint64_t time =
      deadline ? std::bit_cast<std::uint64_t>(std::abs(deadline->count())) >> (63 - kDeadlineBits)
               : kNoDeadline;
  const auto kind = static_cast<std::uint64_t>(role.value_or(Role::unknown));
  return reinterpret_cast<void*>(kHintsMark << 56 | kind << kDeadlineBits | time);
}

Hints Hints::from_handle(void* handle) {
  const auto bits = reinterpret_cast<std::uint64_t>(handle);
  if (bits >> 56 != kHintsMark) return of_this_thread();
  Hints hints;
  if (const auto kind = static_cast<Role>(bits >> kDeadlineBits & 3); kind != Role::unknown)
    hints.role = kind;
  if (const std::uint64_t time = bits & kNoDeadline; time != kNoDeadline)
    hints.deadline = Seconds{std::bit_cast<double>(time << (63 - kDeadlineBits))};
  return hints;
}

bool Hints::take_mark() { return marked.exchange(false); }

extern "C" {
ECHELON_EXPORT constinit echelon_hints_v1 echelonHints_v1{[] { marked = true; }, set_role, set_deadline};
}

}  // namespace echelon::plugin
