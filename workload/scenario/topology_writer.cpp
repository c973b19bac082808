#include "workload/scenario/topology_writer.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"
#include "workload/topology/generators.h"
#include "workload/yaml/yaml_field.h"

namespace echelon {
namespace {

std::string time_text(Seconds time) { return fmt::format("{:.4g}us", time.count() * 1e6); }

std::string rate_text(BitRate rate, bool in_bytes) {
  return in_bytes ? fmt::format("{:.6g}GB/s", rate.bytes_per_second() / 1e9)
                  : fmt::format("{:.6g}Gbps", rate.bits_per_second / 1e9);
}

std::string wire_keys(const Wire& wire, bool in_bytes) {
  return fmt::format("rate: {}, {}latency: {}",
                     rate_text({wire.rate.bits_per_second / wire.efficiency}, in_bytes),
                     wire.efficiency < 1 ? fmt::format("efficiency: {:.4g}%, ", 100 * wire.efficiency) : "",
                     time_text(wire.latency));
}

std::string host_keys(const HostShape& host) {
  return fmt::format("{}gpus: {}, nics: {}{}{}", host.gpu ? "gpu: " + yaml_string(host.gpu->name) + ", " : "",
                     host.gpus, host.nics,
                     host.nvlink ? ", nvlink: {" + wire_keys(*host.nvlink, true) + "}" : "",
                     host.forwards ? "" : ", forwards: false");
}

std::string generator_text(const Clos& clos) {
  const char* generator = clos.rails == Clos::Rails::only        ? "rail-only"
                          : clos.rails == Clos::Rails::optimised ? "rail-optimised"
                          : clos.leaves_per_pod                  ? "fat-tree"
                                                                 : "leaf-spine";
  std::string text = fmt::format("generate: {}\n", generator);
  if (!clos.grows) text += fmt::format("hosts: {}\n", clos.hosts);
  text +=
      fmt::format("host: {{{}}}\nnic: {{{}}}\nswitch_latency: {}\nhosts_per_leaf: {}\n", host_keys(clos.host),
                  wire_keys(clos.nic, false), time_text(clos.switch_latency), clos.hosts_per_leaf);
  if (clos.oversubscription != 1) text += fmt::format("oversubscription: {}\n", clos.oversubscription);
  if (clos.spines) text += fmt::format("spines: {}\n", *clos.spines);
  if (clos.leaves_per_pod) text += fmt::format("leaves_per_pod: {}\n", *clos.leaves_per_pod);
  if (clos.core_oversubscription != 1)
    text += fmt::format("core_oversubscription: {}\n", clos.core_oversubscription);
  if (clos.sites > 1)
    text += fmt::format("sites: {{count: {}, {}}}\n", clos.sites, wire_keys(clos.site_link, false));
  return text;
}

HostShape shape_of(const Host& host, const Topology& topology) {
  HostShape shape = host.shape;
  shape.nvlink.reset();
  for (int gpu = 0; gpu < shape.gpus; ++gpu) {
    const auto index = topology.nvlink_of(host.first_gpu + gpu);
    if (!index) break;
    const Link& link = topology.links()[*index];
    if (!shape.nvlink || link.rate.bits_per_second < shape.nvlink->rate.bits_per_second)
      shape.nvlink = {link.rate, link.latency};
  }
  return shape;
}

std::string nccl_text(const TrafficRules& rules) {
  constexpr std::array kAlgorithms{"ring", "tree", "fastest"};
  std::string text =
      fmt::format("  allreduce: {}\n  pxn: {}\n  nvls: {}\n  channels: {}\n  queue_pairs: {}\n",
                  kAlgorithms.at(static_cast<std::size_t>(rules.allreduce)), rules.pxn, rules.nvls,
                  rules.channels, rules.queue_pairs);
  if (rules.buffer) text += fmt::format("  buffer: {}\n", rules.buffer->count);
  for (const auto& [key, time] : {std::pair{"launch", rules.launch},
                                  {"ramp", rules.ramp},
                                  {"ring_step", rules.ring_step},
                                  {"tree_step", rules.tree_step}})
    text += fmt::format("  {}: {}\n", key, time_text(time));
  for (const auto& [key, rate] : {std::pair{"copy", rules.copy},
                                  {"ring_rate", rules.ring_rate},
                                  {"send_rate", rules.send_rate},
                                  {"relay_rate", rules.relay_rate}}) {
    if (rate) text += fmt::format("  {}: {}\n", key, rate_text(*rate, true));
  }
  return text;
}

std::string fault_text(const LinkFault& fault, const Topology& topology) {
  const Link& link = topology.links()[fault.link];
  return fmt::format("    - {{between: [{}, {}], at: {}s, {}speed: {}, loss: {}, down: {}}}\n",
                     yaml_string(topology.names()[link.from]), yaml_string(topology.names()[link.to]),
                     fault.at.count(), fault.until ? fmt::format("until: {}s, ", fault.until->count()) : "",
                     fault.speed, fault.loss, fault.is_down);
}

std::string fabric_text(const Topology& topology) {
  const FabricRules& rules = topology.fabric;
  const DcqcnRules& dcqcn = rules.dcqcn;
  std::string text = fmt::format(
      "fabric:\n  flow_control: {}\n  congestion_control: {}\n  mtu: {}\n  train: {}\n  buffer: {}\n  "
      "timeout: {}s\n  reroute: {}s\n",
      kFlowControlNames.at(static_cast<std::size_t>(rules.flow_control)), rules.has_dcqcn ? "dcqcn" : "none",
      rules.mtu.count, rules.train, rules.buffer.count, rules.timeout.count(), rules.reroute.count());
  std::vector<std::string> weights;
  std::ranges::transform(rules.weights, std::back_inserter(weights),
                         [](double one) { return fmt::format("{}", one); });
  if (!weights.empty()) text += fmt::format("  weights: [{}]\n", join(weights));
  text += fmt::format(
      "  dcqcn: {{alpha_interval: {}, decrease_interval: {}, increase_interval: {}, gain: {}, fast_recovery: "
      "{},\n"
      "          additive: {}, hyper: {}, min_rate: {}}}\n",
      time_text(dcqcn.alpha_interval), time_text(dcqcn.decrease_interval), time_text(dcqcn.increase_interval),
      dcqcn.gain, dcqcn.fast_recovery, rate_text(dcqcn.additive, false), rate_text(dcqcn.hyper, false),
      rate_text(dcqcn.least, false));
  text += fmt::format(
      "  ecn: {{{}probability: {}}}\n",
      rules.ecn.least ? fmt::format("min: {}, max: {}, ", rules.ecn.least->count, rules.ecn.most->count) : "",
      rules.ecn.probability);
  text += fmt::format("  proxy: {{period: {}, jitter: {}, post: {}, pause: {}s, pause_every: {}s}}\n",
                      time_text(rules.proxy.period), rules.proxy.jitter, time_text(rules.proxy.post),
                      rules.proxy.pause.count(), rules.proxy.pause_every.count());
  if (!rules.faults.empty()) text += "  faults:\n";
  for (const LinkFault& fault : rules.faults) text += fault_text(fault, topology);
  return text;
}

std::string graph_text(const Topology& topology) {
  const std::vector<std::string>& names = topology.names();
  std::vector<bool> in_a_host(names.size());
  std::string text = "hosts:\n";
  for (const Host& host : topology.hosts()) {
    std::fill_n(in_a_host.begin() + host.first_nic, host.shape.nics, true);
    text +=
        fmt::format("  - {{name: {}, {}}}\n", yaml_string(host.name), host_keys(shape_of(host, topology)));
  }
  std::string links;
  for (std::size_t index = 0; index < topology.links().size(); index += 2) {
    const Link& link = topology.links()[index];
    if (link.inside_host) {
      in_a_host[link.from] = in_a_host[link.to] = true;
    } else {
      links += fmt::format("  - {{between: [{}, {}], {}}}\n", yaml_string(names[link.from]),
                           yaml_string(names[link.to]), wire_keys({link.rate, link.latency}, false));
    }
  }
  std::vector<std::string> switches;
  for (std::size_t node = 0; node < names.size(); ++node) {
    if (!in_a_host[node]) switches.push_back(yaml_string(names[node]));
  }
  return text +
         fmt::format("switches: [{}]\nlinks:{}", join(switches), links.empty() ? " []\n" : "\n" + links);
}

}  // namespace

std::string topology_as_yaml(const Topology& topology) {
  return fmt::format("version: 1\n{}routing: {}\nnccl:\n{}{}",
                     topology.recipe ? generator_text(*topology.recipe) : graph_text(topology),
                     kRoutingNames.at(static_cast<std::size_t>(topology.rules.routing)),
                     nccl_text(topology.rules), topology.has_its_own_fabric ? fabric_text(topology) : "");
}

}  // namespace echelon
