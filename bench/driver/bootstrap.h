#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "nccl-plugin/socket/greeted_listener.h"

namespace echelon::driver {

/// One that nobody can guess.
std::uint64_t draw_number();

/// Blocking exchanges among all ranks, through rank 0, for set-up and results.
class Bootstrap {
 public:
  /// What a rank says when it calls.
  struct Arrival {
    std::uint64_t token = 0;  ///< The same for all ranks of one run.
    std::int32_t rank = 0;
    std::int32_t ranks = 0;
  };
  using Listener = plugin::GreetedListener<Arrival>;

  /// Rank 0 waits for the others. It turns away whoever has another token or does not fit, and waits on.
  Bootstrap(Listener& listener, Arrival own, Seconds timeout);
  /// The other ranks keep calling `root` until it answers.
  Bootstrap(const plugin::Address& root, Arrival own, Seconds timeout);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  Seconds timeout() const { return timeout_; }

  /// Every rank's values, by rank.
  template <typename T>
  std::vector<std::vector<T>> all_gather(const std::vector<T>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    std::vector<std::vector<T>> all;
    for (const Blob& blob : exchange({bytes.begin(), bytes.end()})) {
      std::vector<T>& theirs = all.emplace_back(blob.size() / sizeof(T));
      if (!theirs.empty()) std::memcpy(theirs.data(), blob.data(), theirs.size() * sizeof(T));
    }
    return all;
  }

  void barrier() { exchange({}); }
  /// A random number that is the same on all ranks, which must call this together.
  std::uint64_t draw_together();

 private:
  using Blob = std::vector<std::byte>;

  std::vector<Blob> exchange(Blob mine);
  void write(const plugin::Socket& socket, std::span<const std::byte> bytes) const;
  void read(plugin::Socket& socket, std::span<std::byte> bytes) const;
  void write_blob(const plugin::Socket& socket, const Blob& blob) const;
  Blob read_blob(plugin::Socket& socket) const;

  int rank_;
  int ranks_;
  Seconds timeout_;
  std::vector<plugin::Socket> sockets_;  // Rank 0 has one for each rank; the others only their own.
};

}  // namespace echelon::driver
