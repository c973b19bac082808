#include "sim/policy/policy.h"

#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon {

const std::vector<std::string>& policy_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all = {"fair", "fifo",          "static",  "coflow", "sincronia",
                                    "crux", "echelon-paper", "echelon", "learned"};
    std::ranges::transform(all_rules(), std::back_inserter(all),
                           [](const Rule& rule) { return std::string(rule.name); });
    return all;
  }();
  return names;
}

const Rule* rule_of(Policy policy) {
  return policy > Policy::learned
             ? &all_rules()[static_cast<int>(policy) - static_cast<int>(Policy::learned) - 1]
             : nullptr;
}

const std::string& name_of(Policy policy) { return policy_names()[static_cast<std::size_t>(policy)]; }

Policy parse_policy(std::string_view name) {
  const auto& names = policy_names();
  const auto found = std::find(names.begin(), names.end(), lowercase(name));
  if (found == names.end()) throw InputError("unknown policy " + quote(name) + "; " + suggest(name, names));
  return static_cast<Policy>(found - names.begin());
}

}  // namespace echelon
