// Programs that make and end communicators in the ways that frameworks do.

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "nccl-plugin/hints/include/echelon/hints.h"
#include "tests/rig/programs.h"
#include "tests/rig/resources.h"

namespace echelon::rig {

int run_recreate(const Options& options) {
  const auto meetings = shared_array<Meeting>(options.iterations);
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    for (Meeting& meeting : meetings) {
      Comm(nccl, meeting, rank, options.ranks, {options.sizes.at(0)})
          .run_checked(allreduce_of(options.sizes[0]), 0);
    }
  });
}

int run_restart(const Options& options) {
  const auto meetings = shared_array<Meeting>(options.iterations);
  Counter& checked = shared_array<Counter>(1)[0];
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    const Call call = allreduce_of(options.sizes.at(0));
    nlohmann::json held;
    for (std::uint32_t cycle = 0; cycle < meetings.size(); ++cycle) {
      {
        Comm comm(nccl, meetings[cycle], rank, options.ranks, {options.sizes[0]});
        comm.run_checked(call, cycle);
        checked.raise();
        checked.await((cycle + 1) * options.ranks);
        // One rank stays away, so the others' first messages are on their way and the rest cannot follow.
        if (rank != static_cast<int>(cycle) % options.ranks) comm.enqueue(call);
        std::this_thread::sleep_for(std::chrono::milliseconds(cycle % 4 * 10));
        comm.abort();
      }
      held.push_back(Resources::of_this_process());
    }
    if (rank == 0) fmt::print("{}\n", nlohmann::json{{"after_each_cycle", held}}.dump());
  });
}

int run_disturbed(const Options& options) {
  const auto meetings = shared_array<Meeting>(2);
  const auto counters = shared_array<Counter>(2);
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    const auto disturb = [&](const std::string& command, Counter& counter) {
      counter.raise();
      counter.await(options.ranks);
      if (rank == 0) {
        if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);
        counter.raise();
      }
      counter.await(options.ranks + 1);
    };
    const Bytes size{options.sizes.at(0)};
    const Call call = allreduce_of(size.count);
    {
      Comm first(nccl, meetings[0], rank, options.ranks, size);
      first.run_checked(call, 0);
      disturb(options.while_idle, counters[0]);
      first.run_checked(call, 1);
    }
    disturb(options.before_restart, counters[1]);
    Comm(nccl, meetings[1], rank, options.ranks, size).run_checked(call, 2);
  });
}

int run_split(const Options& options) {
  const auto meetings = shared_array<Meeting>(1);
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    const Bytes size{options.sizes.at(0)};
    Comm world(nccl, meetings[0], rank, options.ranks, size);
    Comm alternate(world, rank % 2, rank / 2, options.ranks / 2, size);
    Comm neighbours(world, rank / 2, rank % 2, 2, size);
    std::uint32_t salt = 0;
    for (Comm* comm : {&alternate, &neighbours, &world}) comm->run_checked(allreduce_of(size.count), ++salt);
  });
}

int run_hinted(const Options& options) {
  const auto meetings = shared_array<Meeting>(1);
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    const Call call = allreduce_of(options.sizes.at(0));
    Comm comm(nccl, meetings[0], rank, options.ranks, {options.sizes[0]});
    const auto& hints = *static_cast<const echelon_hints_v1*>(
        dlsym(dlopen("libnccl-net-echelon.so", RTLD_NOW | RTLD_NOLOAD), "echelonHints_v1"));
    hints.set_role(ECHELON_ROLE_GATHER);
    for (const double deadline : {0.25, 0.5}) {
      hints.set_deadline(deadline);
      comm.run_checked(call, 0);
    }
  });
}

}  // namespace echelon::rig
