#include <fmt/core.h>

#include <algorithm>

#include "nccl-plugin/host/shared_votes.h"
#include "tests/rig/programs.h"

namespace echelon::rig {
namespace {

/// Several times NCCL's window on either kind of connection.
constexpr std::size_t kBeyondWindow = 24 << 20;

/// Two ranks with an urgent and a bulk communicator, both connected and known to the gate.
int run_contending(const Options& options, bool sender_has_own_stream) {
  const auto meetings = shared_array<Meeting>(2);
  const std::size_t size = options.sizes.empty() ? kBeyondWindow : options.sizes[0];
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    Comm bulk(nccl, meetings[0], rank, 2, {size});
    Comm urgent(nccl, meetings[1], rank, 2, {size});
    const Call reduce = allreduce_of(size);
    const Call send = send_of(size, rank);
    bulk.run_checked(allreduce_of(1 << 20), 0);
    urgent.run_checked(send_of(1 << 20, rank), 0);

    bulk.fill(reduce, 1);
    urgent.fill(send, 2);
    // The pause lets the send be announced, or fill its window, before the all-reduce has a byte ready.
    bulk.stream().enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(300)); });
    bulk.enqueue(reduce);
    urgent.enqueue(send, rank == 0 && sender_has_own_stream ? nullptr : &bulk.stream());
    bulk.synchronize();
    urgent.synchronize();
    bulk.verify(reduce, 1);
    urgent.verify(send, 2);
  });
}

}  // namespace

int run_collectives(const Options& options) {
  const auto meetings = shared_array<Meeting>(1);
  Counter& finished = shared_array<Counter>(1)[0];
  const int ranks = options.ranks;
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    Comm comm(nccl, meetings[0], rank, ranks,
              {*std::max_element(options.sizes.begin(), options.sizes.end())});
    std::uint32_t salt = 0;
    for (const std::size_t size : options.sizes) {
      for (const std::string& name : transfer_kind_names()) {
        Call call{*transfer_kind_named(name), size / sizeof(float),       false,
                  (rank + 1) % ranks,         (rank + ranks - 1) % ranks, static_cast<int>(salt / 3) % ranks};
        if (is_sharded(call.kind)) call.count -= call.count % ranks;
        comm.run_checked(call, ++salt);
      }
    }
    // A kernel that only sends may end before its proxy has taken the operation up, and NCCL drops that if
    // the communicator is destroyed. Its own transports fail then too.
    finished.raise();
    finished.await(ranks);
    if (rank == 0) fmt::print("{{\"nccl\": {}, \"checked\": {}}}\n", nccl.version, salt);
  });
}

int run_announced_behind(const Options& options) { return run_contending(options, false); }

int run_started_behind(const Options& options) { return run_contending(options, true); }

int run_vetoed(const Options& options) {
  // Too few for a pattern, so the ranks stay in the iteration that the veto is for.
  constexpr std::uint32_t kAllReduces = 10;
  const auto meetings = shared_array<Meeting>(1);
  Counter& looked = shared_array<Counter>(1)[0];
  Counter& heard = shared_array<Counter>(1)[0];
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    Comm comm(nccl, meetings[0], rank, options.ranks, {options.sizes.at(0)});
    const plugin::Settings settings = plugin::Settings::from_environment();
    const bool is_last = rank + 1 == options.ranks;
    plugin::SharedVotes shared;
    Votes votes;
    if (rank == 0) votes.veto(Votes::kNoRoles);
    if (rank == 0 || is_last) shared.join(settings, settings.cluster_job);
    for (std::uint32_t turn = 0; heard.value() == 0; ++turn) {
      if (turn == kAllReduces) throw std::runtime_error("the veto did not reach the last host");
      comm.run_checked(allreduce_of(options.sizes[0]), turn);
      std::this_thread::sleep_for(std::chrono::milliseconds(20 << turn));
      shared.exchange(votes);
      if (is_last && votes.is_vetoed(0, Votes::kNoRoles)) heard.raise();
      looked.raise();
      looked.await((turn + 1) * options.ranks);
    }
  });
}

int run_dead_peer(const Options& options) {
  const auto meetings = shared_array<Meeting>(1);
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    Comm comm(nccl, meetings[0], rank, options.ranks, {kBeyondWindow});
    const Call call = allreduce_of(kBeyondWindow);
    comm.run_checked(call, 0);
    if (rank + 1 == options.ranks) _exit(0);
    comm.enqueue(call);
    try {
      comm.synchronize();
    } catch (const std::runtime_error& error) {
      fmt::print("{{\"error\": \"{}\"}}\n", error.what());
      std::fflush(stdout);
      _exit(0);
    }
    throw std::runtime_error("an all-reduce finished without one of its ranks");
  });
}

}  // namespace echelon::rig
