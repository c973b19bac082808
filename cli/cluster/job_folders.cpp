#include "cli/cluster/job_folders.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "nccl-plugin/base/clock.h"
#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/host/shared_folder.h"
#include "scheduler/base/hash.h"
#include "scheduler/base/input_error.h"

namespace echelon::cli {
namespace {

namespace fs = std::filesystem;
using plugin::Descriptor;

/// A process touches its report four times a second.
constexpr Seconds kSilentForGood{5};
constexpr std::size_t kMostEntries = 10'000;
constexpr std::size_t kMostReports = 128;

Descriptor open_folder(const fs::path& folder) {
  return Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

template <typename Test>
std::vector<std::string> names_in(const fs::path& folder, Test is_wanted) {
  std::vector<std::string> names;
  std::error_code error;
  std::size_t entries = 0;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end && ++entries < kMostEntries;
       entry.increment(error)) {
    if (std::string name = entry->path().filename(); is_wanted(name)) names.push_back(std::move(name));
  }
  return names;
}

std::shared_ptr<const Report> read_report(const Descriptor& folder, const fs::path& path,
                                          const struct stat& seen) {
  if (static_cast<std::uint64_t>(seen.st_size) > Report::kLargest.count)
    throw InputError({path}, "is larger than 1 MB");
  const Descriptor file(
      openat(*folder, path.filename().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  std::string content(seen.st_size, 0);
  if (!file || fstat(*file, &status) != 0 || status.st_ino != seen.st_ino ||
      read(*file, content.data(), content.size()) != seen.st_size)
    throw InputError({path}, "cannot be read");
  std::vector<Report> reports = parse_reports(content, path);
  if (reports.size() != 1 || reports[0].like) throw InputError({path}, "is not one process's report");
  return std::make_shared<Report>(std::move(reports[0]));
}

}  // namespace

void JobFolders::scan(const fs::path& path, std::map<fs::path, Seen>& seen, LocalJobs& jobs) {
  const Descriptor folder = open_folder(path);
  if (!folder) return;
  std::size_t count = 0;
  for (const std::string& name :
       names_in(path, [](const std::string& name) { return name.ends_with(Report::kExtension); })) {
    struct stat status {};
    if (fstatat(*folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode) ||
        plugin::time_of_day() - Seconds{status.st_mtim.tv_sec} > kSilentForGood || ++count > kMostReports)
      continue;
    const fs::path file = path / name;
    const auto known = seen_.find(file);
    Seen& own = seen[file] = {mix(status.st_ino, status.st_size)};
    try {
      const bool is_known = known != seen_.end() && known->second.identity == own.identity;
      own.report = is_known ? known->second.report : read_report(folder, file, status);
    } catch (const InputError& error) {
      remarks_.say(path, error.what());
    }
    if (!own.report) continue;
    const std::string& job_name = own.report->recording.process.job;
    LocalJob& job = jobs[fmt::format("{}/{}", status.st_uid, job_name)];
    job.name = job_name;
    job.reports.push_back(own.report);
    job.folders.insert(path);
  }
}

JobFolders::LocalJobs JobFolders::scan() {
  using plugin::SharedFolder;
  std::map<fs::path, Seen> seen;
  LocalJobs jobs;
  for (const std::string& folder : given_) scan(folder, seen, jobs);
  if (given_.empty()) {
    const auto is_shared = [](const std::string& name) { return name.starts_with(SharedFolder::kPrefix); };
    for (const std::string& name : names_in(SharedFolder::kRoot, is_shared))
      scan(fs::path(SharedFolder::kRoot) / name, seen, jobs);
  }
  seen_ = std::move(seen);
  for (auto& [key, job] : jobs) {
    std::sort(job.reports.begin(), job.reports.end(), [](const auto& a, const auto& b) {
      return std::tie(a->recording.process.rank, a) < std::tie(b->recording.process.rank, b);
    });
  }
  return jobs;
}

void JobFolders::hand_down(const LocalJob& job, const Directive& directive) {
  const std::string content = serialize(directive);
  const std::string name = directive_file_name(job.name);
  const std::string draft = name + ".tmp";
  for (const fs::path& path : job.folders) {
    const Descriptor folder = open_folder(path);
    unlinkat(*folder, draft.c_str(), 0);
    const Descriptor file(openat(*folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0));
    // The folder decides who may read it.
    if (!file || fchmod(*file, 0644) != 0 ||
        write(*file, content.data(), content.size()) != std::ssize(content) ||
        renameat(*folder, draft.c_str(), *folder, name.c_str()) != 0)
      remarks_.say(path,
                   fmt::format("{}: a plan cannot be written: {}", path.string(), plugin::error_text(errno)));
  }
}

void JobFolders::withdraw(const LocalJob& job) {
  for (const fs::path& path : job.folders)
    unlinkat(*open_folder(path), directive_file_name(job.name).c_str(), 0);
}

}  // namespace echelon::cli
