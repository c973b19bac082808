// What Slurm, torchrun and MPI say of this process.
#pragma once

#include <optional>
#include <string>

namespace echelon::plugin {

/// The variable in which Open MPI 4 gives all of a job's ranks the same 128 random bits.
inline constexpr const char* kOpenMpiJobKey = "OMPI_MCA_orte_precondition_transports";

/// Open MPI's, MPICH's or Intel MPI's.
bool is_under_mpirun();
/// A name that all of the job's ranks have, and no other running job. Empty if the launcher gives none.
/// It may look MASTER_ADDR up.
std::string launcher_job();
/// Among the job's processes on this host.
std::optional<int> launcher_local_rank();

}  // namespace echelon::plugin
