#include "sim/collectives/spread_routes.h"

#include <algorithm>

#include "base/hash.h"
#include "scheduler/paths/path_set.h"

namespace echelon::sim {

void SpreadRoutes::begin_job() {
  nics_.clear();
  paths_.clear();
  for (std::vector<double>& loads : busy_for_) loads.clear();
}

void SpreadRoutes::begin_pattern(TransferKind kind) {
  kind_ = static_cast<std::size_t>(kind);
  busy_for_[kind_].resize(topology_.links().size());
}

std::size_t SpreadRoutes::paths_of(NodeIndex from, NodeIndex to, std::uint64_t connection,
                                   std::span<const LinkIndex> first, double bytes, double part) {
  if (bytes <= PathSet::kSustainedBytes || fabric_with(static_cast<int>(first.size()) - 1) != Fabric::hashed)
    return 1;
  if (!wanted_ && SpreadTrial::is_one_of_many(part)) return 1;
  if (const auto known = paths_.find({connection, to}); known != paths_.end()) return known->second;
  NicPaths& nic = nics_.try_emplace(from, BitRate{}, wanted_).first->second;
  const std::string peer = std::to_string(to);
  nic.join(peer);
  if (const std::size_t further = nic.borrow(peer, 1, part); further > 0)
    return paths_[{connection, to}] = 1 + further;
  nic.leave(peer);
  return 1;
}

void SpreadRoutes::add(std::span<const LinkIndex> route, double bytes) {
  for (const LinkIndex link : route)
    busy_for_[kind_][link] += bytes / topology_.links()[link].rate.bytes_per_second();
}

const std::vector<LinkUse>& SpreadRoutes::split(NodeIndex from, NodeIndex to, std::uint64_t connection,
                                                std::size_t paths, double bytes) {
  constexpr int kChunks = 128;
  constexpr int kChunksBetweenReplacements = 16;
  constexpr std::uint32_t kChunkBytes = 32 << 10;
  shares_.clear();
  std::vector<std::vector<LinkIndex>> routes(paths);
  std::atomic<int> busy;
  PathChooser chooser(busy);

  for (std::size_t path = 0; path < paths; ++path) {
    router_.route(from, to, path == 0 ? connection : mix(connection, path), routes[path]);
    chooser.enable(path);
  }
  // A chunk's time stands for the load of the busiest link between the leaves, as the others are common to
  // all.
  const auto time_on = [&](std::size_t path) {
    double seconds = 0;
    for (std::size_t hop = 1; hop + 1 < routes[path].size(); ++hop)
      seconds = std::max(seconds, busy_for_[kind_][routes[path][hop]]);
    return std::chrono::duration_cast<Nanoseconds>(Seconds{seconds});
  };
  std::vector<float> carried(paths);
  const auto close = [&](std::size_t path) {
    for (const LinkIndex link : routes[path]) shares_.push_back({link, carried[path]});
    carried[path] = 0;
    routes[path].clear();
  };
  for (int chunk = 1; chunk <= kChunks; ++chunk) {
    const std::size_t path = chooser.post(kChunkBytes, 0, {});
    add(routes[path], bytes / kChunks);
    carried[path] += 1.0F / kChunks;
    chooser.on_done(path, time_on(path));
    if (chunk % kChunksBetweenReplacements != 0 || chunk == kChunks) continue;
    const std::size_t replaced = chooser.take_the_least_used(1).value_or(1);
    close(replaced);
    router_.route(from, to, mix(connection, paths + chunk), routes[replaced]);
    chooser.enable(replaced);
  }
  for (std::size_t path = 0; path < paths; ++path) close(path);
  return shares_;
}

}  // namespace echelon::sim
