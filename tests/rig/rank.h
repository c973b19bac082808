#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/driver/collective.h"
#include "tests/rig/board.h"
#include "tests/standin/host_layout.h"
#include "tests/standin/nccl.h"

namespace echelon::rig {

using driver::Call;
using standin::Nccl;
using standin::Stream;

struct Options {
  std::string nccl;
  int ranks = 2;
  standin::HostLayout layout;
  bool namespaces = false;                  ///< Each process enters its host's network namespace.
  std::vector<std::string> host_variables;  ///< NAME=VALUE, where {} is the host's index.
  int timeout_s = 300;
  std::string scenario;
  std::vector<std::size_t> sizes;
  int iterations = 0;
  std::string stop_file;  ///< Once it exists, each job plays at most two more iterations.
  std::string while_idle;
  std::string before_restart;
  bool check_all = false;
  bool varies_sizes = false;  ///< Each transfer of each iteration has from half of its size to all.
  double skipped_share = 0;   ///< Of the transfers, at random, so that the job has no period.
  std::vector<int>
      omitted;  ///< A rank, an iteration and a place among its collectives. That rank alone skips that one.
  double scale = 1;
  double seconds = 0.2;
  unsigned seed = 1;
};

/// Where a communicator's ranks meet. It must be in shared memory.
struct Meeting {
  Counter published;
  Nccl::UniqueId id;
};

/// Where a process runs.
struct Place {
  int host = 0;
  int gpu = 0;
  int gpus = 1;  ///< On its host. With 1, NCCL takes each process for a host of its own.
};

/// Runs `body(process, nccl)` in one process for each place. Returns the exit status.
int run_processes(const Options& options, const std::vector<Place>& places,
                  const std::function<void(int, const Nccl&)>& body);
/// As above, with `options.ranks` processes that fill one host after another.
int run_ranks(const Options& options, const std::function<void(int, const Nccl&)>& body);

/// A real NCCL communicator with its own stream and buffers.
class Comm {
 public:
  Comm(const Nccl& nccl, Meeting& meeting, int rank, int ranks, Bytes largest);
  /// The part of `whole` whose ranks give the same colour.
  Comm(Comm& whole, int colour, int rank, int ranks, Bytes largest);
  ~Comm();

  /// Ends it at once, whatever is queued.
  void abort();

  /// Returns at once, like a framework's call. `on` replaces the communicator's own stream.
  void enqueue(const Call& call, Stream* on = nullptr);
  /// Waits for the stream; throws NCCL's asynchronous error instead of hanging on it.
  void synchronize(Stream* on = nullptr);
  void fill(const Call& call, std::uint32_t salt) { workspace_.fill(call, salt); }
  void verify(const Call& call, std::uint32_t salt);
  /// fill(), enqueue(), synchronize() and verify().
  void run_checked(const Call& call, std::uint32_t salt);

  Stream& stream() { return *stream_; }

 private:
  void call_nccl(const Call& call, Stream* stream);
  /// Under NCCL_COMM_BLOCKING=0, waits for the call that gave this result.
  void settle(int result) const;

  const Nccl& nccl_;
  int ranks_;
  Nccl::Comm comm_ = nullptr;
  driver::Workspace workspace_;
  std::unique_ptr<Stream> stream_ = std::make_unique<Stream>();
};

Call allreduce_of(std::size_t bytes);
/// Rank 0 sends and rank 1 receives.
Call send_of(std::size_t bytes, int rank);

}  // namespace echelon::rig
