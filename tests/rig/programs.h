#pragma once

#include "tests/rig/rank.h"

namespace echelon::rig {

// Programs that run on real NCCL. Each returns an exit status, and fails on a wrong element.

/// Every collective at each of `sizes`, on one communicator.
int run_collectives(const Options& options);
/// Creates and destroys a communicator `iterations` times, with an all-reduce on each.
int run_recreate(const Options& options);
/// The same, but each is aborted in the middle of a second all-reduce. Prints what rank 0 holds after each.
int run_restart(const Options& options);
/// Runs the command `while_idle` between a communicator's two all-reduces, and `before_restart` between its
/// end and a second communicator.
int run_disturbed(const Options& options);
/// A veto is left on the first host, as if by a rank that uses only NVLink. All-reduces must take it to the
/// last.
int run_vetoed(const Options& options);
/// Splits a communicator both ways, and runs an all-reduce on each part and on the whole.
int run_split(const Options& options);
/// Two all-reduces that are hinted to be gathers, due at 0.25 s and 0.5 s.
int run_hinted(const Options& options);
/// A send is announced while its kernel is queued behind an all-reduce on the same stream.
int run_announced_behind(const Options& options);
/// A send has started and filled its window, while its receiver's kernel is behind an all-reduce.
int run_started_behind(const Options& options);
/// The last rank exits in the middle of an all-reduce; the others succeed if NCCL reports an error.
int run_dead_peer(const Options& options);
/// Times `iterations` sends of sizes[0], alone and at random moments of endless all-reduces of sizes[1].
int run_overtake(const Options& options);
/// Times all-reduces at each of `sizes`, for about `seconds` each.
int run_sweep(const Options& options);
/// Counts the instructions for `iterations` messages of sizes[0] between two RDMA devices, in the plugin and
/// in the built-in transport of an NCCL that has the newest net interface.
int run_instructions(const Options& options);
/// Makes `iterations` connections each way through the net interface of NCCL_NET, with a message of sizes[0]
/// on each. Their peers are the other `ranks`, or the process itself if it is alone. Prints what it held
/// before and after.
int run_footprint(const Options& options);
/// Plays `scenario`, with sizes and times multiplied by `scale`.
int run_scenario(const Options& options);

}  // namespace echelon::rig
