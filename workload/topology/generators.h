#pragma once

#include <optional>
#include <vector>

#include "workload/topology/topology.h"

namespace echelon {

/// A folded Clos network of two or three tiers. Its hosts are named h0, h1 and so on.
struct Clos {
  enum class Rails {
    none,       ///< A host's NICs go to one leaf.
    optimised,  ///< A leaf takes the same NIC of each of its hosts.
    only        ///< As optimised, and nothing joins one rail to another.
  };

  int hosts = 1;
  bool grows = false;  ///< It was sized to fit its jobs.
  HostShape host;
  Wire nic;
  Rails rails = Rails::none;
  int hosts_per_leaf = 16;
  double oversubscription = 1;  ///< A full leaf's rate towards hosts over its rate towards spines.
  std::optional<int> spines;    ///< In a pod. By default, so many that uplinks run at about the NICs' rate.
  std::optional<int> leaves_per_pod;  ///< With more leaves than this, a third tier joins the pods.
  double core_oversubscription = 1;
  Seconds switch_latency{0};  ///< Of each link between switches.

  /// The hosts are dealt into so many such networks. Each has a border switch, with one link to every
  /// other's.
  int sites = 1;
  Wire site_link;

  /// At least as many as build() makes; a double, so that absurd sizes cannot overflow it.
  double link_bound() const;
  Topology build() const;
};

/// Hosts that forward for each other, each linked to its two neighbours in every dimension.
struct Torus {
  std::vector<int> dimensions;
  HostShape host;  ///< With one NIC.
  Wire link;

  Topology build() const;
};

}  // namespace echelon
