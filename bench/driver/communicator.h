#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "bench/driver/bootstrap.h"
#include "bench/driver/collective.h"
#include "bench/driver/net.h"

namespace echelon::driver {

/// What NCCL's communicator and proxy thread are to a plugin: it announces each call, keeps a
/// window of messages open on each connection, and never blocks. One call runs at a time.
class Communicator {
 public:
  struct Shape {
    std::vector<int> ranks;   ///< Global ranks, in its own order.
    std::vector<Call> calls;  ///< Enough of this rank's calls to show all its peers and sizes.
    Elements elements;
    int device = 0;
  };

  /// Every rank of the run must call this together; those outside `shape.ranks` get null.
  static std::unique_ptr<Communicator> create(const PluginLibrary& library, Bootstrap& bootstrap,
                                              const Shape& shape);
  Communicator(const PluginLibrary& library, const Shape& shape, int rank, std::uint64_t hash,
               Seconds timeout);
  ~Communicator();

  Workspace& workspace() { return workspace_; }
  std::string device_name() { return net_->properties(device_).name; }

  /// Announces a call ahead of its start, as a framework does. Calls must start in the same order.
  void enqueue(const Call& call);
  void start(const Call& call);
  /// True once the call is over. Throws if nothing has moved for the run's timeout.
  bool progress();
  void run(const Call& call);

 private:
  struct Channel {
    void* connection = nullptr;
    void* memory = nullptr;
    std::deque<void*> events;            // Of the calls that were announced and are not over.
    std::optional<Profiler::Step> step;  // The latest of the present call.
    std::deque<std::size_t> waiting;     // Indexes into the schedule.
    std::deque<std::pair<void*, std::size_t>> open;
  };

  struct Offer {
    int from;
    int to;
    Handle handle;
  };

  std::vector<Offer> listen(const std::vector<Call>& calls);
  void connect(const std::vector<std::vector<Offer>>& offers);
  Profiler::Step& next_step(Channel& channel, bool is_send);
  void finish_a_message(Channel& channel);
  bool advance_sends(Channel& channel);
  bool advance_receives(Channel& channel);

  std::unique_ptr<Net> net_;
  std::unique_ptr<Profiler> profiler_;
  int rank_;
  int ranks_;
  int device_;
  Seconds timeout_;
  Workspace workspace_;
  std::map<int, void*> listeners_;
  std::map<int, Channel> senders_;
  std::map<int, Channel> receivers_;

  std::size_t enqueued_ = 0;
  Schedule schedule_;
  std::vector<bool> is_received_;
  std::size_t received_ = 0;  // The first so many.
  std::size_t unfinished_ = 0;
  Nanoseconds last_movement_{0};
};

}  // namespace echelon::driver
