#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/base/units.h"

namespace echelon {

using NodeIndex = std::size_t;

/// One direction of a full-duplex link.
struct Link {
  NodeIndex from = 0;
  NodeIndex to = 0;
  BitRate rate;
  Seconds latency{0};
};

/// Hosts and switches joined by full-duplex links. Owned by one thread, since routes are cached.
class Topology {
 public:
  Topology();
  Topology(Topology&&) noexcept;
  Topology& operator=(Topology&&) noexcept;
  ~Topology();

  /// Every host on its own link to one non-blocking switch.
  static Topology star(int hosts, BitRate rate);

  /// The name must be new.
  NodeIndex add_host(const std::string& name);
  NodeIndex add_switch(const std::string& name);
  void connect(NodeIndex one, NodeIndex other, BitRate rate, Seconds latency);

  std::optional<NodeIndex> find(const std::string& name) const;
  const std::vector<std::string>& names() const;
  const std::vector<NodeIndex>& hosts() const;
  const std::vector<Link>& links() const;

  /// Indexes into links() along a path with the fewest hops: empty within a host, absent if unreachable.
  std::optional<std::vector<std::size_t>> route(NodeIndex from, NodeIndex to) const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace echelon
