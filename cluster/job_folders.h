#pragma once

#include <filesystem>
#include <memory>

#include "cluster/service.h"
#include "power/nvml/gpu_numbers.h"
#include "scheduler/messages/report.h"

namespace echelon::cluster {

/// The agent's side of the folders that a host's processes share. They belong to users, and the agent may be
/// root: so it trusts nothing there, and bounds what it keeps for each user.
class JobFolders {
 public:
  struct LocalJob {
    unsigned user = 0;
    std::string name;
    std::vector<std::shared_ptr<const Report>> reports;  ///< By rank. The same pointer means the same report.
    std::map<std::filesystem::path, int> files;          ///< The reports', with their ranks.
  };
  using LocalJobs = std::map<std::string, LocalJob>;  ///< By UID/NAME.

  /// With none, it looks in every user's and group's.
  explicit JobFolders(std::vector<std::string> folders) : given_(std::move(folders)) {}

  /// Those whose processes are alive.
  LocalJobs scan();
  /// Gives each process its rank's part. Unless the plan `is_new`, it only renews those that are there.
  void hand_down(const LocalJob& job, const Plan& plan, bool is_new);
  static void withdraw(const LocalJob& job);
  /// As the first of its processes here has it.
  static std::optional<double> iteration_seconds(const LocalJob& job);

  /// Rank 0's, if that is here.
  static std::optional<Measurement> measurement(const LocalJob& job);

 private:
  struct Seen {
    std::uint64_t identity;
    std::shared_ptr<const Report> report;  // Null if it is unusable.
  };

  struct Usage {
    std::size_t reports = 0;
    std::size_t jobs = 0;
    std::size_t bytes = 0;
  };

  struct Scan {
    std::map<std::filesystem::path, Seen> seen;
    std::map<unsigned, Usage> users;
    LocalJobs jobs;
  };

  void scan(const std::filesystem::path& folder, Scan& found);
  std::shared_ptr<const Report> report_in(const std::string& content, const std::filesystem::path& file);

  std::vector<std::string> given_;
  std::map<std::filesystem::path, Seen> seen_;
  GpuNumbers gpu_numbers_;
  StatusLog status_;
};

}  // namespace echelon::cluster
