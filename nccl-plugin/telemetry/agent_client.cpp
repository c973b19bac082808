#include "nccl-plugin/telemetry/agent_client.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/clock.h"
#include "base/input_error.h"
#include "base/input_file.h"
#include "base/text.h"
#include "nccl-plugin/base/current_gpu.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"
#include "nccl-plugin/host/open_folder.h"
#include "nccl-plugin/host/shared_table.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::plugin {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kContactInterval{250};
constexpr std::array kExtensions{Report::kExtension, Report::kIterationExtension,
                                 Report::kMeasurementExtension, Report::kPlanExtension};
constexpr Bytes kLargestDescription{500'000};
constexpr std::uint64_t kLeastIterations = 3;
/// The learner takes each of a row of equal operations for an iteration. Only their timing shows the real
/// one.
constexpr std::size_t kLeastCalls = 24;

/// All ranks report the same iterations: once the job has warmed up; again under its first plan, since a
/// queue hides when data was ready; and then now and again, to follow its drift.
bool opens_an_excerpt(std::uint64_t iteration) {
  return iteration == 12 || iteration == 48 || iteration % 1024 == 170;
}

void remove_abandoned_reports(const fs::path& folder) {
  for (const fs::path& file : files_in(folder)) {
    std::error_code gone;
    if (std::ranges::count(kExtensions, file.extension().string()) > 0 &&
        fs::last_write_time(file, gone) < fs::file_time_type::clock::now() - std::chrono::minutes(10))
      fs::remove(file, gone);
  }
}

}  // namespace

AgentClient::AgentClient(const Settings& settings, Nanoseconds origin, ActivePlan& plan)
    : settings_(settings), origin_(origin), plan_(plan) {}

void AgentClient::note_current_gpu() {
  const std::optional<std::string> uuid = current_gpu_uuid();
  if (!uuid) return;
  const std::lock_guard lock(gpus_mutex_);
  if (gpus_.size() < Report::kMostGpus && std::ranges::find(gpus_, *uuid) == gpus_.end())
    gpus_.push_back(*uuid);
}

void AgentClient::begin() {
  has_begun_ = true;
  if (settings_.policy != Policy::echelon || !settings_.rank || settings_.cluster_job.empty()) return;
  try {
    folder_.emplace(settings_);
    remove_abandoned_reports(folder_->path());
  } catch (const InputError&) {  // The net half has said why.
    folder_.reset();
    return;
  }
  // Processes in different containers can share an id.
  stem_ = fmt::format("{}.{:08x}", process_id(), std::random_device()());
  report_ = {.recording = {{.rank = settings_.rank, .job = settings_.cluster_job}},
             .traffic_classes = settings_.traffic_classes(),
             .has_a_plan_file = plan_.is_from_a_file()};
  try {
    is_described_ = false;
    if (settings_.description.empty()) return;
    std::string description = read_input_file(settings_.description, kLargestDescription);
    is_described_ = true;
    if (settings_.rank == 0) report_.description = std::move(description);
  } catch (const InputError& error) {
    log_warning(
        fmt::format("ECHELON_DESCRIPTION: {}. The cluster's plan will use what is learned.", error.what()));
  }
}

void AgentClient::add(const Watched& operation, std::uint64_t iteration, std::size_t period) {
  if (!has_begun_) begin();
  const std::uint64_t before = std::exchange(iteration_, iteration);
  if (!folder_ || is_described_) return;
  if (excerpt_ && excerpt_->calls.size() >= Report::kMostCalls) {
    complain("its iterations have too many operations; set ECHELON_DESCRIPTION");
    excerpt_.reset();
  }
  if (excerpt_ && (excerpt_->period != period || iteration < before)) excerpt_.reset();
  if (excerpt_ && iteration != before && iteration >= excerpt_->first_iteration + kLeastIterations &&
      (iteration - excerpt_->first_iteration) * period >= kLeastCalls)
    publish(*std::exchange(excerpt_, std::nullopt));
  if (iteration == before + 1 && opens_an_excerpt(iteration)) excerpt_ = {iteration, period};
  if (!excerpt_) return;
  excerpt_->calls.push_back(operation.call);
  excerpt_->communicators[operation.communicator.id] = operation.communicator;
}

void AgentClient::publish(Excerpt excerpt) {
  Recording& recording = report_.recording;
  recording.process.origin_us = static_cast<std::uint64_t>(1e6 * (time_of_day() - (now() - origin_)).count());
  recording.calls = std::move(excerpt.calls);
  recording.communicators.clear();
  for (const auto& [id, communicator] : excerpt.communicators)
    recording.communicators.push_back(communicator);
  report_.edition = excerpt.first_iteration;
  is_written_ = false;
}

void AgentClient::keep_in_touch(Nanoseconds time, Seconds iteration_time) {
  if (time < next_contact_) return;
  next_contact_ = time + kContactInterval;
  SharedTable::clear_the_dead();
  if (!folder_) return;
  if (!plan_.is_from_a_file()) read_plan();
  write_report();
  if (settings_.rank == 0) write_measurement();
  write_iteration_time(iteration_time);
}

void AgentClient::write_report() {
  if (const std::lock_guard lock(gpus_mutex_); report_.gpu_uuids != gpus_) {
    report_.gpu_uuids = gpus_;
    is_written_ = false;
  }
  // The agent takes a report that is not touched for a dead process's.
  if (is_written_ && OpenFolder(folder_->path()).touch(file_name(Report::kExtension))) return;
  try {
    folder_.emplace(SharedFolder(settings_));  // It may have been removed.
    OpenFolder(folder_->path()).replace(file_name(Report::kExtension), serialize(std::span(&report_, 1)));
    is_written_ = true;
  } catch (const InputError& error) {
    complain(error.what());
  }
}

void AgentClient::write_iteration_time(Seconds iteration_time) {
  const OpenFolder folder(folder_->path());
  if (iteration_time == written_iteration_ &&
      (iteration_time == Seconds{0} || folder.touch(file_name(Report::kIterationExtension))))
    return;
  try {
    folder.replace(file_name(Report::kIterationExtension), fmt::format("{}\n", iteration_time.count()));
    written_iteration_ = iteration_time;
  } catch (const InputError& error) {
    complain(error.what());
  }
}

void AgentClient::write_measurement() {
  const Measurement measurement = plan_.measurement();
  if (measurement.plan == 0 || measurement.iterations == 0 || measurement == written_measurement_) return;
  try {
    OpenFolder(folder_->path()).replace(file_name(Report::kMeasurementExtension), serialize(measurement));
    written_measurement_ = measurement;
  } catch (const InputError& error) {
    complain(error.what());
  }
}

void AgentClient::complain(const std::string& cause) {
  if (!std::exchange(has_complained_, true)) log_info("this process cannot report to an agent: " + cause);
}

void AgentClient::read_plan() {
  const std::string name = file_name(Report::kPlanExtension);
  const OpenFolder folder(folder_->path());
  const auto status = folder.status_of(name);
  if (!status) {
    plan_file_ = 0;
    plan_.release();
    if (!last_said_.empty()) say_once("the cluster's plan is withdrawn. Scheduling locally.", false);
    return;
  }
  try {
    if (!settings_.group.empty() && status->st_uid != 0 && status->st_uid != geteuid())
      throw InputError("another member of the group wrote it");
    const Seconds age = time_of_day() - Seconds{status->st_mtim.tv_sec};
    if (std::chrono::abs(age) > Report::kPlanLife)
      throw InputError("it is stale; the agent has stopped, or this host's clock was set");
    const Nanoseconds expires = now() + to_nanoseconds(Report::kPlanLife - age);
    // A file system may give a new file the number of the last, so that alone does not show that it is the
    // same.
    const std::optional<std::string> text = folder.read(name, *status, Report::kLargestPlan);
    if (!text) return;
    if (const std::uint64_t hash = std::hash<std::string>()(*text); std::exchange(plan_file_, hash) == hash)
      return plan_.renew(expires);
    const Plan plan = parse_plan(*text, name);
    if (plan.jobs.size() != 1 || plan.jobs[0].name != settings_.cluster_job)
      throw InputError("it is another job's");
    plan_.follow(plan, plan.jobs[0], settings_.rank.value(), expires);
    const bool is_in_force = !plan.is_control && !plan.jobs[0].transfers.empty();
    say_once(is_in_force ? "following the cluster's plan: " + describe(plan)
                         : "the cluster gives " + describe(plan) + ". Scheduling locally.",
             false);
  } catch (const InputError& error) {
    plan_file_ = 0;
    plan_.release();
    say_once(fmt::format("the cluster's plan in {} is refused: {}. Scheduling locally.",
                         printable(folder_->path().string()), error.what()),
             true);
  }
}

void AgentClient::say_once(const std::string& message, bool is_a_warning) {
  if (std::exchange(last_said_, message) != message) is_a_warning ? log_warning(message) : log_info(message);
}

void AgentClient::withdraw() {
  if (folder_) {
    for (const std::string_view extension : kExtensions)
      OpenFolder(folder_->path()).remove(file_name(extension));
  }
  plan_.release();
  folder_.reset();
  excerpt_.reset();
  plan_file_ = 0;
  has_begun_ = is_written_ = false;
}

}  // namespace echelon::plugin
