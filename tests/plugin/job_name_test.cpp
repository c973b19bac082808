// One name for a job, whatever each of its hosts is told.

#include <gmock/gmock.h>

#include "nccl-plugin/base/launcher.h"
#include "tests/support/environment.h"

namespace echelon::testing {
namespace {

std::string job_named_by(Variables variables, const Variables& more = {}) {
  for (const auto& [name, value] : more) variables[name] = value;
  const ScopedEnvironment environment(variables);
  return plugin::launcher_job();
}

TEST(JobName, OpenMpisHostsAgreeWithOrWithoutSlurmsVariables) {
  const Variables job{{"OMPI_COMM_WORLD_RANK", "0"}, {"PMIX_NAMESPACE", "prterun-n1-77@1"}};
  for (const Variables& host : {Variables{}, Variables{{"SLURM_JOB_ID", "7"}, {"MASTER_ADDR", "localhost"}},
                                Variables{{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "3"}}})
    EXPECT_EQ(job_named_by(job, host), "mpirun-prterun-n1-77@1");
}

TEST(JobName, AnMpirunThatGivesNoIdIsKnownByItsSlurmJob) {
  const Variables job{{"MPI_LOCALRANKID", "0"}, {"SLURM_JOB_ID", "7"}};
  EXPECT_EQ(job_named_by(job), "slurm-7.mpirun");
  EXPECT_EQ(job_named_by(job, {{"SLURM_STEP_ID", "3"}}), "slurm-7.mpirun");
}

TEST(JobName, SlurmsStepsAndItsBatchScriptAreSeparateJobs) {
  const Variables job{{"SLURM_JOB_ID", "7"}};
  EXPECT_EQ(job_named_by(job), "slurm-7.batch");
  EXPECT_EQ(job_named_by(job, {{"SLURM_STEP_ID", "0"}, {"PMIX_NAMESPACE", "slurm.pmix.7.0"}}), "slurm-7.0");
}

TEST(JobName, TorchrunsMasterMayBeSpelledInAnyWay) {
  const auto with_master = [](const std::string& master, const std::string& run = "none") {
    return job_named_by({{"TORCHELASTIC_RUN_ID", run}, {"MASTER_ADDR", master}, {"MASTER_PORT", "29500"}});
  };
  for (const char* master : {"127.0.0.1", "127.0.1.1", "0.0.0.0", "::1"})
    EXPECT_EQ(with_master(master), with_master("localhost")) << master;
  EXPECT_EQ(with_master("::ffff:10.0.0.1"), "torchrun-10.0.0.1:29500");
  EXPECT_EQ(with_master("10.0.0.2"), "torchrun-10.0.0.2:29500");
  EXPECT_EQ(with_master("localhost", "run5"), "torchrun-run5:29500");
  EXPECT_EQ(with_master("10.0.0.1", "run5"), "torchrun-run5:29500");
}

}  // namespace
}  // namespace echelon::testing
