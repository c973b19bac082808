#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scheduler/policy/rule.h"

namespace echelon {

/// Values beyond these stand for all_rules(), in order.
enum class Policy { fair, fifo, static_classes, coflow, sincronia, crux, echelon_paper, echelon, learned };

/// As users spell them, in the order of the enumeration.
const std::vector<std::string>& policy_names();
const std::string& name_of(Policy policy);
/// Null for the named ones.
const Rule* rule_of(Policy policy);
/// Throws InputError.
Policy parse_policy(std::string_view name);

}  // namespace echelon
