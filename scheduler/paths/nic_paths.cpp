#include "scheduler/paths/nic_paths.h"

#include <algorithm>

namespace echelon {

void NicPaths::join(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  ++connections_[peer];
}

void NicPaths::leave(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  if (--connections_.at(peer) == 0) connections_.erase(peer);
}

std::size_t NicPaths::borrow(const std::string& peer, std::size_t own, double part) {
  // A NIC serves its queue pairs in turn, so connections that send at once must get equally many.
  constexpr double kForAllAtOnce = 32;
  const std::lock_guard lock(mutex_);
  const std::size_t connections = connections_.at(peer);
  const std::size_t share = (wanted.value_or(kUsualForAPair) + connections - 1) / connections;
  // A connection with one path has nothing to choose from, however many its peer has.
  const std::size_t earned = 1 + static_cast<std::size_t>(kForAllAtOnce * part);
  const std::size_t paths =
      wanted ? share : std::clamp<std::size_t>(std::min(share, earned), 2, kUsualForAConnection);
  const std::size_t further = std::min(paths - std::min(own, paths), kMostForANic - lent_);
  lent_ += further;
  return further;
}

void NicPaths::give_back(std::size_t paths) {
  const std::lock_guard lock(mutex_);
  lent_ -= paths;
}

}  // namespace echelon
