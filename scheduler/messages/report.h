#pragma once

#include <span>

#include "scheduler/learn/recording.h"
#include "scheduler/plan/plan_follower.h"

namespace echelon {

/// What a rank tells the agent, and the agent the coordinator.
struct Report {
  static constexpr std::string_view kSignature = "echelon-report ";
  static constexpr int kVersion = 1;
  static constexpr std::string_view kExtension = ".report";
  /// Of the file beside a report that holds the seconds an iteration takes. That changes too often to be in
  /// the report, which goes to etcd whenever it changes.
  static constexpr std::string_view kIterationExtension = ".iteration";
  /// Likewise: rank 0's Measurement, and the rank's part of the coordinator's plan, which the agent writes.
  static constexpr std::string_view kMeasurementExtension = ".measured";
  static constexpr std::string_view kPlanExtension = ".plan";
  /// A plan expires this long after the agent last touched its file. It covers a call to etcd that times out.
  static constexpr Seconds kPlanLife{8};
  static constexpr Bytes kLargestPlan{16'000'000};
  /// For one host's part of a job; etcd takes no more in a request.
  static constexpr Bytes kLargest{1'000'000};
  static constexpr std::size_t kMostCalls = 30'000;
  static constexpr std::size_t kMostGpus = 64;

  /// Its process has the job and the rank. Its calls are a few iterations, or none until those have been
  /// seen.
  Recording recording;
  std::uint64_t edition = 0;           ///< The first of those iterations, which is the same on all ranks.
  std::optional<int> like;             ///< In place of calls: a rank of the same host whose calls are alike.
  std::vector<std::string> gpu_uuids;  ///< Of the GPUs that its communicators are on.
  std::optional<int> gpu;  ///< The number of the first of those on its host. Only the agent can tell.
  int traffic_classes = 1;
  bool has_a_plan_file = false;  ///< It keeps to that, whatever the coordinator says.
  std::string description;       ///< From rank 0: a scenario that has the job.
};

/// A name that is safe in keys, JSON and logs: other bytes become %XX, and a long one ends in its hash.
std::string plain_name(std::string_view name);

/// In the format of report.proto.
std::string serialize(std::span<const Report> reports);
/// Throws InputError. Every report has a job and a rank.
std::vector<Report> parse_reports(std::string_view content, const std::string& file);

/// One line of three numbers.
std::string serialize(const Measurement& measurement);
std::optional<Measurement> parse_measurement(const std::string& line);

}  // namespace echelon
