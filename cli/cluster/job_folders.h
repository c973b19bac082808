#pragma once

#include <filesystem>
#include <memory>
#include <set>

#include "cli/cluster/service.h"
#include "scheduler/cluster/directive.h"
#include "scheduler/cluster/report.h"

namespace echelon::cli {

/// The agent's side of the folders that a host's processes share. They belong to users, and the agent may be
/// root: so it follows no link, bounds what it reads, and writes only new files.
class JobFolders {
 public:
  struct LocalJob {
    std::string name;
    std::vector<std::shared_ptr<const Report>> reports;  ///< By rank. The same pointer means the same report.
    std::set<std::filesystem::path> folders;
  };
  using LocalJobs = std::map<std::string, LocalJob>;  ///< By UID/NAME.

  /// With none, it looks in every user's and group's.
  explicit JobFolders(std::vector<std::string> folders) : given_(std::move(folders)) {}

  /// Those whose processes are alive.
  LocalJobs scan();
  void hand_down(const LocalJob& job, const Directive& directive);
  void withdraw(const LocalJob& job);

 private:
  struct Seen {
    std::uint64_t identity;
    std::shared_ptr<const Report> report;  // Null if it is unusable.
  };

  void scan(const std::filesystem::path& folder, std::map<std::filesystem::path, Seen>& seen,
            LocalJobs& jobs);

  std::vector<std::string> given_;
  std::map<std::filesystem::path, Seen> seen_;
  Remarks remarks_;
};

}  // namespace echelon::cli
