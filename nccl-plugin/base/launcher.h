// What Slurm, torchrun and MPI say of this process.
#pragma once

#include <optional>
#include <string>

namespace echelon::plugin {

/// A name that all of the job's ranks have, and no other running job. Empty if the launcher gives none.
std::string launcher_job();
/// Among the job's processes on this host.
std::optional<int> launcher_local_rank();

}  // namespace echelon::plugin
