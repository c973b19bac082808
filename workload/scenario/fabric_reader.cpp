// A topology's `fabric`.

#include <fmt/core.h>

#include "base/text.h"
#include "workload/scenario/readers.h"

namespace echelon {
namespace {

/// The packet model counts picoseconds in 64 bits.
Seconds time_within(const YamlField& field, Seconds least) {
  constexpr Seconds kLongest{1e5};
  if (field.time() < least || field.time() > kLongest)
    field.fail(fmt::format("this time must be from {} to {}", to_string(least), to_string(kLongest)));
  return field.time();
}

Seconds read_interval(const YamlField& field) { return time_within(field, Seconds{100e-9}); }

Bytes bytes_within(const YamlField& field, Bytes least, Bytes most) {
  if (field.bytes() < least || field.bytes() > most)
    field.fail(fmt::format("this size must be from {} to {} bytes", least.count, most.count));
  return field.bytes();
}

void read_dcqcn(const YamlField& field, DcqcnRules& rules) {
  field.allow_keys({"alpha_interval", "decrease_interval", "increase_interval", "gain", "fast_recovery",
                    "additive", "hyper", "min_rate"});
  if (const auto time = field.find("alpha_interval")) rules.alpha_interval = read_interval(*time);
  if (const auto time = field.find("decrease_interval")) rules.decrease_interval = read_interval(*time);
  if (const auto time = field.find("increase_interval")) rules.increase_interval = read_interval(*time);
  if (const auto gain = field.find("gain")) rules.gain = gain->share(1);
  if (const auto count = field.find("fast_recovery")) rules.fast_recovery = count->integer(0, 100);
  if (const auto rate = field.find("additive")) rules.additive = rate->rate();
  if (const auto rate = field.find("hyper")) rules.hyper = rate->rate();
  if (const auto rate = field.find("min_rate")) rules.least = rate->rate();
}

void read_ecn(const YamlField& field, EcnRules& rules) {
  field.allow_keys({"min", "max", "probability"});
  if (field.find("min") || field.find("max")) {
    rules.least = field["min"].bytes();
    rules.most = field["max"].bytes();
    if (rules.most < rules.least) field.fail("'max' is below 'min'");
  }
  if (const auto share = field.find("probability")) rules.probability = share->share(1);
}

void read_proxy(const YamlField& field, ProxyRules& rules) {
  field.allow_keys({"period", "jitter", "post", "pause", "pause_every"});
  if (const auto time = field.find("period")) rules.period = read_interval(*time);
  if (const auto share = field.find("jitter")) rules.jitter = share->share(Hardware::kMostJitter);
  if (const auto time = field.find("post")) rules.post = time_within(*time, {});
  if (const auto time = field.find("pause")) rules.pause = time_within(*time, {});
  if (const auto time = field.find("pause_every")) rules.pause_every = read_interval(*time);
  if (rules.pause >= rules.pause_every)
    field.fail("'pause' must be shorter than 'pause_every', which is " + to_string(rules.pause_every));
}

/// One for each link between the two.
void read_fault(const YamlField& field, Topology& topology) {
  field.allow_keys({"between", "at", "until", "speed", "loss", "down"});
  LinkFault fault;
  if (const auto time = field.find("at")) fault.at = time_within(*time, {});
  if (const auto time = field.find("until")) {
    fault.until = time_within(*time, {});
    if (fault.until <= fault.at) time->fail("'until' must be later than 'at'");
  }
  if (const auto share = field.find("speed")) {
    fault.speed = share->share(1);
    if (fault.speed < 0.001) share->fail("'speed' must be at least 0.1%; for none, write 'down: true'");
  }
  if (const auto share = field.find("loss")) fault.loss = share->share(1);
  if (const auto down = field.find("down")) fault.is_down = down->boolean();
  if (!field.find("speed") && !field.find("loss") && !field.find("down"))
    field.fail("a fault needs 'speed', 'loss' or 'down'");
  const auto [one, other] = read_ends(field, topology);
  const std::size_t before = topology.fabric.faults.size();
  for (const Link& link : topology.links()) {
    if (link.from == one && link.to == other) topology.fabric.faults.push_back(fault);
    ++fault.link;
  }
  if (topology.fabric.faults.size() == before)
    field.fail("no link joins " + quote(topology.names()[one]) + " and " + quote(topology.names()[other]));
}

}  // namespace

void read_fabric(const YamlField& field, Topology& topology) {
  constexpr std::size_t kMostFaults = 1000;
  field.allow_keys({"preset", "flow_control", "congestion_control", "mtu", "train", "buffer", "weights",
                    "timeout", "reroute", "dcqcn", "ecn", "proxy", "faults"});
  FabricRules& rules = topology.fabric;
  if (const auto preset = field.find("preset"))
    rules = preset->choice({"roce", "infiniband"}) == 0 ? FabricRules() : FabricRules::infiniband();
  if (const auto name = field.find("flow_control"))
    rules.flow_control = static_cast<FlowControl>(name->choice(kFlowControlNames));
  if (const auto name = field.find("congestion_control"))
    rules.has_dcqcn = name->choice({"dcqcn", "none"}) == 0;
  if (const auto size = field.find("mtu")) rules.mtu = bytes_within(*size, {256}, {16 << 10});
  if (const auto count = field.find("train")) rules.train = count->integer(1, 64);
  if (const auto size = field.find("buffer")) rules.buffer = bytes_within(*size, {64 << 10}, {1ULL << 40});
  if (const auto weights = field.find("weights")) {
    for (const YamlField& weight : weights->items()) rules.weights.push_back(weight.number(0.01, 1e6));
    if (rules.weights.size() > FabricRules::kMostClasses)
      weights->fail(fmt::format("there are at most {} traffic classes", FabricRules::kMostClasses));
  }
  if (const auto time = field.find("timeout")) rules.timeout = time_within(*time, Seconds{8e-6});
  if (const auto time = field.find("reroute")) rules.reroute = time_within(*time, {});
  if (const auto dcqcn = field.find("dcqcn")) read_dcqcn(*dcqcn, rules.dcqcn);
  if (const auto ecn = field.find("ecn")) read_ecn(*ecn, rules.ecn);
  if (const auto proxy = field.find("proxy")) read_proxy(*proxy, rules.proxy);
  if (const auto faults = field.find("faults")) {
    if (faults->items().size() > kMostFaults)
      faults->fail(fmt::format("the faults are above the limit of {}", kMostFaults));
    for (const YamlField& fault : faults->items()) read_fault(fault, topology);
  }
  topology.has_its_own_fabric = true;
}

}  // namespace echelon
