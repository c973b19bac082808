// Stands for this folder in a build with ECHELON_VERBS off.

#include "nccl-plugin/transport/verbs/verbs_transport.h"

namespace echelon::plugin {

std::unique_ptr<Transport> make_verbs_transport(const Settings& /*settings*/, int /*net_version*/) {
  throw NoRdmaDevice("this library was built with ECHELON_VERBS off");
}

}  // namespace echelon::plugin
