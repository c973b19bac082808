#pragma once

#include <filesystem>
#include <map>

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/telemetry/link_meters.h"
#include "nccl-plugin/telemetry/trial_log.h"
#include "nccl-plugin/telemetry/watched.h"

namespace echelon::plugin {

/// Where processes keep their metrics and `echelon top` looks, given ECHELON_METRICS. Empty for "off".
std::filesystem::path metrics_folder(const std::string& setting);
/// Of the file that a process of this host and PID namespace keeps there.
std::string metrics_name(const std::string& process);

/// Counts what each communicator does, and keeps it in a Prometheus text file.
class Metrics {
 public:
  static constexpr std::chrono::seconds kInterval{1};

  /// What it reports beside the operations that it is given.
  struct Sources {
    const Learner& learner;

    const TrialLog& trials;
    LinkMeters& meters;
  };

  Metrics(const Settings& settings, Sources sources);

  void add(const Watched& operation);
  void forget(CommunicatorId communicator) { communicators_.erase(communicator); }
  /// Replaces the file in one step, if that is due. Of a run of failures, the first is logged.
  void publish(Nanoseconds now);
  void withdraw();

 private:
  struct Counters {
    Recording::Communicator identity;
    Role role = Role::unknown;  // These two are of its largest operation lately.
    Source source = Source::inferred;
    Bytes largest;
    std::uint64_t operations = 0;
    std::uint64_t sent = 0;
    std::uint64_t sent_before = 0;
    double throughput = 0;
    Seconds held{0};
    Seconds tardiness{0};
    std::map<Signature, double> best_times;
  };

  void prepare_folder() const;
  void remove_abandoned_files() const;
  std::string of_the_communicators() const;
  std::string of_the_nics() const;
  std::string of_the_process() const;

  const Settings& settings_;
  const Sources sources_;
  std::filesystem::path folder_;
  bool is_default_folder_;
  std::string name_;
  std::string labels_;
  std::map<CommunicatorId, Counters> communicators_;
  std::optional<Nanoseconds> published_;
  bool is_failing_ = false;
  Nanoseconds window_began_{0};
};

}  // namespace echelon::plugin
