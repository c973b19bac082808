#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "nccl-plugin/socket/socket.h"

namespace echelon::driver {

/// Blocking exchanges among all ranks, through rank 0, for set-up and results.
class Bootstrap {
 public:
  /// Rank 0 waits on `listener` for the others.
  Bootstrap(const plugin::Socket& listener, int ranks, Seconds timeout);
  /// The other ranks keep calling `root` until it answers.
  Bootstrap(const plugin::Address& root, int rank, int ranks, Seconds timeout);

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
