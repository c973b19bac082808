// Where the ranks that a launcher has started meet, and how they know each other.
#pragma once

#include <cstdint>
#include <string>

#include "nccl-plugin/socket/address.h"

namespace echelon::driver {

/// The one address at which rank 0 listens. `root` is its "host[:port]", or empty to work it out.
/// Throws InputError.
plugin::Address rendezvous_address(const std::string& root, int ranks);

/// A number that all ranks of this run have: from ECHELON_BENCH_TOKEN, or else from the launcher's variables.
std::uint64_t rendezvous_token();

/// "gpu07" for "gpu[07-12,15],login1".
std::string first_slurm_host(const std::string& host_list);

}  // namespace echelon::driver
