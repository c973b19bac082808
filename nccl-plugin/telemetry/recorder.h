#pragma once

#include <boost/circular_buffer.hpp>

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/telemetry/watched.h"

namespace echelon::plugin {

/// Writes this process's recording, if one is wanted. Once that is full, the latest calls go to a second
/// file, its tail, which is replaced as a whole. A failure ends both, with a message.
class Recorder {
 public:
  /// Calls' times count from `origin`, a reading of now().
  Recorder(const Settings& settings, Nanoseconds origin);

  bool is_on() const { return !folder_.empty(); }
  /// For every operation as it is enqueued. It gives the call its number and that time.
  void note_enqueued(Watched& operation);
  /// For every operation that is over.
  void add(const Recording::Call& call);
  void add(Recording::Stall stall);
  void add(const std::map<std::uint64_t, Recording::Link>& links);
  /// Hands what was added to the system, where it survives a kill. Keeps no descriptor.
  void flush(Nanoseconds now, bool is_last);

 private:
  static constexpr std::size_t kCallsInATail = 4096;

  template <typename Encode>
  void append(Encode encode_it);
  void encode_stall(std::string& output) const;
  void write_the_rest();
  void write_the_tail();

  const Nanoseconds origin_;
  double latest_enqueued_ = 0;
  std::string folder_;  // Empty once it has stopped.
  Bytes room_;
  Recording::Process process_;
  std::string file_;
  std::string unwritten_;
  bool is_full_ = false;

  std::map<CommunicatorId, Recording::Communicator> communicators_;
  std::map<Recording::Sequence, std::uint64_t> enqueued_;
  boost::circular_buffer<Recording::Call> latest_;
  Recording::Stall stall_;
  bool has_news_ = false;  // For the tail.
  Nanoseconds next_tail_{0};
};

}  // namespace echelon::plugin
