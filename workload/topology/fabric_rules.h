#pragma once

// What only the packet model knows of a network. docs/packets.md gives the source of each default.

#include <optional>
#include <vector>

#include "base/units.h"

namespace echelon {

enum class FlowControl {
  pfc,      ///< A switch that is filling up pauses the links into it.
  credits,  ///< A link sends only what the next switch has room for, as in InfiniBand.
  none      ///< A full switch drops packets.
};

/// As files spell them, in the order of the enumeration.
inline const std::vector<std::string> kFlowControlNames = {"pfc", "credits", "none"};

/// How a queue pair's rate answers ECN marks.
struct DcqcnRules {
  Seconds alpha_interval{1e-6};
  Seconds decrease_interval{4e-6};
  Seconds increase_interval{900e-6};
  double gain = 1.0 / 256;
  int fast_recovery = 1;  ///< Increases that only return towards the rate before the decrease.
  BitRate additive{50e6};
  BitRate hyper{100e6};
  BitRate least{100e6};
};

/// The chance of a mark rises from 0 at `least` bytes queued to `probability` at `most`, and is 1 beyond.
struct EcnRules {
  std::optional<Bytes> least;  ///< Absent: by the link's rate.
  std::optional<Bytes> most;
  double probability = 0.2;
};

/// NCCL's thread that posts a GPU's sends and polls for their ends.
struct ProxyRules {
  Seconds period{4e-6};
  double jitter = 0.25;  ///< The standard deviation of a pass, as a share of it.
  Seconds post{200e-9};  ///< What each chunk that it posts adds to a pass.
  Seconds pause{0};
  Seconds pause_every{0.1};
};

/// It holds in both directions.
struct LinkFault {
  std::uint32_t link = 0;
  Seconds at{0};
  std::optional<Seconds> until;
  double speed = 1;      ///< The share of its rate that is left.
  double loss = 0;       ///< The share of packets that it drops, unknown to the switches.
  bool is_down = false;  ///< It drops all, and the switches soon route round it.

  bool lasts_throughout() const { return at == Seconds{0} && !until; }
};

struct FabricRules {
  static constexpr int kMostClasses = 8;

  FlowControl flow_control = FlowControl::pfc;
  bool has_dcqcn = true;
  Bytes mtu{4096};
  int train = 32;               ///< The most packets that are simulated as one.
  Bytes buffer{32 << 20};       ///< A switch's, which its ports share.
  std::vector<double> weights;  ///< By traffic class. Empty for strict priority.
  Seconds timeout{4.295};       ///< After which a NIC sends again what was not acknowledged.
  Seconds reroute{0.1};
  DcqcnRules dcqcn;
  EcnRules ecn;
  ProxyRules proxy;
  std::vector<LinkFault> faults;

  static FabricRules infiniband() { return {FlowControl::credits, false}; }
};

}  // namespace echelon
