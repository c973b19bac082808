#pragma once

#include <map>

#include "nccl-plugin/transport/verbs/port.h"

namespace echelon::plugin {

/// Names, places and numbers the ports as NCCL's own transport would. NCCL keeps one record for a name, which
/// its GIN devices use too. `direct_paths` has those of the adapters that offer Data Direct. Unusable ports
/// are left out, and those whose numbers that shifts get other names.
std::vector<Port> in_nccls_order(std::vector<Port> found,
                                 const std::map<std::string, std::string>& direct_paths,
                                 const VerbsSettings& settings);

}  // namespace echelon::plugin
