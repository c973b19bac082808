#include "cluster/job_folders.h"

#include <fmt/core.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "cluster/plan_parts.h"
#include "nccl-plugin/host/open_folder.h"
#include "nccl-plugin/host/shared_folder.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::cluster {
namespace {

namespace fs = std::filesystem;
using plugin::OpenFolder;

/// A process touches its report four times a second.
constexpr Seconds kSilentForGood{5};
/// For each user of a host.
constexpr std::size_t kMostReports = 64;
constexpr std::size_t kMostJobs = 16;
constexpr std::size_t kMostBytes = 8'000'000;

template <typename Test>
std::vector<std::string> names_in(const fs::path& folder, Test is_wanted) {
  constexpr std::size_t kMostNames = 1000;
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end && names.size() < kMostNames;
       entry.increment(error)) {
    if (std::string name = entry->path().filename(); is_wanted(name)) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string name_beside(const fs::path& report, std::string_view extension) {
  return report.filename().replace_extension(extension);
}

/// Empty if it cannot be had.
std::string line_beside(const fs::path& report, std::string_view extension, unsigned user) {
  const std::string name = name_beside(report, extension);
  const OpenFolder folder(report.parent_path());
  const auto status = folder.status_of(name);
  try {
    return status && status->st_uid == user ? folder.read(name, *status, {128}).value_or("") : "";
  } catch (const InputError&) {
    return "";
  }
}

}  // namespace

std::shared_ptr<const Report> JobFolders::report_in(const std::string& content, const fs::path& file) {
  std::vector<Report> reports = parse_reports(content, file);
  if (reports.size() != 1 || reports[0].like) throw InputError({file}, "is not one process's report");
  Report& report = reports[0];
  report.gpu = report.gpu_uuids.empty() ? std::nullopt : gpu_numbers_.of(report.gpu_uuids[0]);
  return std::make_shared<Report>(std::move(report));
}

void JobFolders::scan(const fs::path& path, Scan& found) {
  const OpenFolder folder(path);
  const auto is_a_report = [](const std::string& name) { return name.ends_with(Report::kExtension); };
  for (const std::string& name : names_in(path, is_a_report)) {
    const auto status = folder.status_of(name);
    if (!status || std::chrono::abs(time_of_day() - Seconds{status->st_mtim.tv_sec}) > kSilentForGood)
      continue;
    const unsigned user = status->st_uid;
    const auto refuse = [&] {
      status_.say(std::to_string(user),
                  fmt::format("user {} is above the limit of {} jobs, {} processes or {} of reports", user,
                              kMostJobs, kMostReports, to_string(Bytes{kMostBytes})));
    };
    Usage& usage = found.users[user];
    if (++usage.reports > kMostReports ||
        (usage.bytes += std::min<std::size_t>(status->st_size, Report::kLargest.count)) > kMostBytes) {
      refuse();
      continue;
    }
    const fs::path file = path / name;
    const auto known = seen_.find(file);
    Seen own = known != seen_.end() ? known->second : Seen{};
    try {
      const std::uint64_t identity = mix(status->st_ino, status->st_size);
      if (own.identity != identity) {
        own.identity = identity;
        const std::optional<std::string> content = folder.read(name, *status, Report::kLargest);
        if (content) own.report = report_in(*content, file);
      }
    } catch (const InputError& error) {
      own.report.reset();
      status_.say(path, error.what());
    }
    found.seen[file] = own;
    if (!own.report) continue;
    const std::string& job_name = own.report->recording.process.job;
    const std::string key = fmt::format("{}/{}", user, job_name);
    if (!found.jobs.contains(key) && ++usage.jobs > kMostJobs) {
      refuse();
      continue;
    }
    LocalJob& job = found.jobs.try_emplace(key, LocalJob{user, job_name}).first->second;
    job.reports.push_back(own.report);
    job.files[file] = own.report->recording.process.rank.value();
  }
}

JobFolders::LocalJobs JobFolders::scan() {
  using plugin::SharedFolder;
  Scan found;
  for (const std::string& folder : given_) scan(folder, found);
  if (given_.empty()) {
    const auto is_shared = [](const std::string& name) { return name.starts_with(SharedFolder::kPrefix); };
    for (const std::string& name : names_in(SharedFolder::kRoot, is_shared))
      scan(fs::path(SharedFolder::kRoot) / name, found);
  }
  seen_ = std::move(found.seen);
  LocalJobs jobs = std::move(found.jobs);
  for (auto& [key, job] : jobs) {
    std::sort(job.reports.begin(), job.reports.end(), [](const auto& a, const auto& b) {
      return std::tie(a->recording.process.rank, a) < std::tie(b->recording.process.rank, b);
    });
  }
  return jobs;
}

void JobFolders::hand_down(const LocalJob& job, const Plan& plan, bool is_new) {
  for (const auto& [report, rank] : job.files) {
    const OpenFolder folder(report.parent_path());
    const std::string name = name_beside(report, Report::kPlanExtension);
    if (rank >= plan.jobs[0].rank_count || (!is_new && folder.touch(name))) continue;
    std::vector<int> part_of_rank(plan.jobs[0].rank_count, -1);
    part_of_rank[rank] = 0;
    try {
      folder.replace(name, serialize_plan({plan.traffic_classes, split_plan(plan.jobs[0], part_of_rank),
                                           plan.id, plan.is_control}));
    } catch (const InputError& error) {
      folder.remove(name);  // Or the plan before it would go on being renewed.
      status_.say(report, error.what());
    }
  }
}

void JobFolders::withdraw(const LocalJob& job) {
  for (const auto& [report, rank] : job.files)
    OpenFolder(report.parent_path()).remove(name_beside(report, Report::kPlanExtension));
}

std::optional<double> JobFolders::iteration_seconds(const LocalJob& job) {
  const std::string line = line_beside(job.files.begin()->first, Report::kIterationExtension, job.user);
  const double seconds = parse_number(trim(line)).value_or(0);
  return seconds >= 1e-6 && seconds <= 1e6 ? std::optional(seconds) : std::nullopt;
}

std::optional<Measurement> JobFolders::measurement(const LocalJob& job) {
  for (const auto& [report, rank] : job.files) {
    if (rank == 0) return parse_measurement(line_beside(report, Report::kMeasurementExtension, job.user));
  }
  return std::nullopt;
}

}  // namespace echelon::cluster
