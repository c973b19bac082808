#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/units.h"
#include "bench/driver/elements.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon::driver {

/// One rank's part in a transfer. Ranks are the communicator's own.
struct Call {
  /// nccl-tests makes these of sends and receives. The first two are parts of an all-to-all, and the last is
  /// an all-gather.
  enum class Variant { plain, gather, scatter, hypercube };

  TransferKind kind = TransferKind::allreduce;
  std::size_t count = 0;  ///< Elements in the whole buffer; a multiple of the ranks where it is shared out.
  bool in_place = false;
  std::optional<int> send_to;  ///< Sends only; a rank may do either or both.
  std::optional<int> receive_from;
  int root = 0;
  Variant variant = Variant::plain;

  bool reduces() const {
    return kind == TransferKind::allreduce || kind == TransferKind::reducescatter ||
           kind == TransferKind::reduce;
  }
  bool is_pairwise() const {
    return kind == TransferKind::send || kind == TransferKind::alltoall || variant == Variant::hypercube;
  }
  /// For an all-to-all and its parts.
  bool passes(int from, int to) const {
    return (variant != Variant::gather || to == root) && (variant != Variant::scatter || from == root);
  }
};

/// The messages and reductions that carry out a Call: rings, chains, or direct sends.
struct Schedule {
  struct Send {
    int peer;
    std::span<std::byte> data;
    std::size_t after_receives;  ///< So many of the first `receives` must be over before it.
  };
  struct Receive {
    int peer;
    std::span<std::byte> data;
    const std::byte* addend = nullptr;  ///< If set, reduced with `data` into `result`.
    std::byte* result = nullptr;
  };

  std::vector<Send> sends;
  std::vector<Receive> receives;
};

/// One rank's input, output and scratch buffers, in a single range that can be registered.
class Workspace {
 public:
  Workspace(Elements elements, Bytes largest, int rank, int ranks);

  std::span<std::byte> memory() { return memory_; }
  const Elements& elements() const { return elements_; }
  std::byte* input(const Call& call);
  std::byte* output(const Call& call);

  /// Also does the call's local copies.
  Schedule schedule(const Call& call);
  /// Writes this rank's input and spoils its output.
  void fill(const Call& call, std::uint32_t salt);
  std::size_t count_wrong(const Call& call, std::uint32_t salt);

 private:
  std::byte* scratch() { return memory_.data() + 2 * capacity_; }
  std::size_t share_bytes(const Call& call) const { return call.count / ranks_ * elements_.width; }
  void add_ring(const Call& call, Schedule& schedule);
  void add_chain(const Call& call, Schedule& schedule);
  void add_hypercube(const Call& call, Schedule& schedule);
  void add_direct(const Call& call, Schedule& schedule);

  Elements elements_;
  std::size_t capacity_;
  int rank_;
  int ranks_;
  std::vector<std::byte> memory_;
};

}  // namespace echelon::driver
