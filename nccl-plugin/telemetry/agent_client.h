#pragma once

#include <map>
#include <mutex>

#include "nccl-plugin/host/shared_folder.h"
#include "nccl-plugin/tags/active_plan.h"
#include "nccl-plugin/telemetry/watched.h"
#include "scheduler/messages/report.h"

namespace echelon::plugin {

/// The process's dealings with the host's agent, through files in the shared folder: a report goes out, and a
/// plan may come back. It works alike with no agent there. Used by the watcher's thread.
class AgentClient {
 public:
  /// Calls' times count from `origin`, a reading of now().
  AgentClient(const Settings& settings, Nanoseconds origin, ActivePlan& plan);

  /// Unlike the rest, it is for the thread that opens a communicator, where NCCL has made its GPU current.
  void note_current_gpu();
  /// Takes every operation, with the learner's count of iterations and their period.
  void add(const Watched& operation, std::uint64_t iteration, std::size_t period);
  /// `iteration_time` is how long one takes lately, or 0 if that is not known.
  void keep_in_touch(Nanoseconds time, Seconds iteration_time);
  void withdraw();

 private:
  /// The iterations that are being gathered for the next report.
  struct Excerpt {
    std::uint64_t first_iteration;
    std::size_t period;
    std::vector<Recording::Call> calls;
    std::map<CommunicatorId, Recording::Communicator> communicators;
  };

  void begin();
  void publish(Excerpt excerpt);
  void write_report();
  void write_iteration_time(Seconds iteration_time);
  void write_measurement();
  void read_plan();
  std::string file_name(std::string_view extension) const { return stem_ + std::string(extension); }
  void complain(const std::string& cause);
  void say_once(const std::string& message, bool is_a_warning);

  const Settings& settings_;
  Nanoseconds origin_;
  ActivePlan& plan_;
  std::mutex gpus_mutex_;
  std::vector<std::string> gpus_;
  bool has_begun_ = false;
  std::optional<SharedFolder> folder_;  // Absent if the process cannot take part.
  std::string stem_;                    // Of its files' names.
  std::uint64_t plan_file_ = 0;         // Which one has been read.
  Measurement written_measurement_;
  Report report_;
  Seconds written_iteration_{0};
  bool is_described_ = false;
  bool is_written_ = false;
  bool has_complained_ = false;
  std::uint64_t iteration_ = 0;
  std::optional<Excerpt> excerpt_;
  Nanoseconds next_contact_{0};
  std::string last_said_;
};

}  // namespace echelon::plugin
