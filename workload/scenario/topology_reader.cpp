#include <fmt/core.h>

#include <algorithm>

#include "base/input_file.h"
#include "base/text.h"
#include "workload/formats/foreign_topologies.h"
#include "workload/formats/known_formats.h"
#include "workload/formats/terminal_text.h"
#include "workload/scenario/readers.h"

namespace echelon {
namespace {

namespace fs = std::filesystem;

std::string new_name(const YamlField& field, const Topology& topology) {
  if (topology.find_node(field.text()) || topology.find_host(field.text()) != nullptr)
    field.fail(quote(field.text()) + " names two hosts or switches; rename one");
  return field.text();
}

NodeIndex read_node(const YamlField& field, const Topology& topology) {
  const std::string name = field.text();
  if (const auto node = topology.find_node(name)) return *node;
  if (topology.find_host(name) != nullptr)
    field.fail(quote(name) + " has several NICs; name one, like " + quote(name + "/nic0"));
  field.fail("the topology has no " + quote(name) + "; " + suggest(name, topology.names()));
}

Topology read_graph(const YamlField& field) {
  field.allow_keys(
      {"version", "host", "hosts", "switches", "links", "routing", "nccl", "fabric", "generate"});
  const auto common = field.find("host");
  const HostShape shape = common ? read_host_shape(*common, {}) : HostShape{};
  Topology topology;
  for (const YamlField& host : field["hosts"].items()) {
    const HostShape own = host.is_map() ? read_host_shape(host, shape, {"name"}) : shape;
    topology.add_host(new_name(host.is_map() ? host["name"] : host, topology), own);
    if (topology.gpu_count() > kMostRanks)
      host.fail(fmt::format("the hosts are above the limit of {} GPUs", kMostRanks));
  }
  if (topology.hosts().empty()) field.fail("a topology needs at least one host");
  if (const auto switches = field.find("switches")) {
    for (const YamlField& entry : switches->items()) topology.add_switch(new_name(entry, topology));
  }
  if (topology.hosts().size() == 1 && !field.find("links")) return topology;
  for (const YamlField& link : field["links"].items()) {
    const Wire wire = read_wire(link, {"between"});
    const auto [one, other] = read_ends(link, topology);
    topology.connect(one, other, wire);
  }
  return topology;
}

void read_rules(const YamlField& field, TrafficRules& rules) {
  if (const auto routing = field.find("routing"))
    rules.routing = static_cast<Routing>(routing->choice(kRoutingNames));
  const auto nccl = field.find("nccl");
  if (!nccl) return;
  nccl->allow_keys({"allreduce", "pxn", "launch", "ramp", "copy", "nvls", "channels", "queue_pairs", "buffer",
                    "ring_step", "tree_step", "ring_rate", "send_rate", "relay_rate"});
  if (const auto algorithm = nccl->find("allreduce"))
    rules.allreduce = static_cast<AllReduceAlgorithm>(algorithm->choice({"ring", "tree", "fastest"}));
  if (const auto pxn = nccl->find("pxn")) rules.pxn = pxn->boolean();
  if (const auto launch = nccl->find("launch")) rules.launch = launch->time();
  if (const auto ramp = nccl->find("ramp")) rules.ramp = ramp->time();
  if (const auto copy = nccl->find("copy")) rules.copy = copy->rate();
  constexpr int kMostConnections = 32;
  if (const auto nvls = nccl->find("nvls")) rules.nvls = nvls->boolean();
  if (const auto count = nccl->find("channels")) rules.channels = count->integer(1, kMostConnections);
  if (const auto count = nccl->find("queue_pairs")) rules.queue_pairs = count->integer(1, kMostConnections);
  if (const auto buffer = nccl->find("buffer")) {
    rules.buffer = buffer->bytes();
    if (rules.buffer->count == 0) buffer->fail("'buffer' must be above zero");
  }
  if (const auto step = nccl->find("ring_step")) rules.ring_step = step->time();
  if (const auto step = nccl->find("tree_step")) rules.tree_step = step->time();
  if (const auto rate = nccl->find("ring_rate")) rules.ring_rate = rate->rate();
  if (const auto rate = nccl->find("send_rate")) rules.send_rate = rate->rate();
  if (const auto rate = nccl->find("relay_rate")) rules.relay_rate = rate->rate();
}

/// Routes by destination are InfiniBand's.
Topology with_the_usual_fabric(Topology topology) {
  if (topology.rules.routing == Routing::destination) topology.fabric = FabricRules::infiniband();
  return topology;
}

Topology read_map(const YamlField& field, const ClusterDemand& demand, bool grows) {
  if (is_astra_topology(field)) return with_the_usual_fabric(read_astra_topology(field));
  check_format_version(field);
  Topology topology =
      field.find("generate") ? read_generated_topology(field, demand, grows) : read_graph(field);
  read_rules(field, topology.rules);
  topology = with_the_usual_fabric(std::move(topology));
  if (const auto fabric = field.find("fabric")) read_fabric(*fabric, topology);
  return topology;
}

/// Tells the format from the content. `read_yaml` takes the file if it is YAML.
template <typename YamlReader>
Topology read_file(const fs::path& file, const ScenarioOptions& options, YamlReader read_yaml) {
  std::string text = read_input_file(file, YamlField::kLargestFile);
  const std::string plain = plain_text(text);
  const FabricAssumptions assumed{options.assumed_link_rate, options.assumed_gpus_per_node,
                                  options.assumed_oversubscription};
  const auto as_it_is = [&](Topology topology) {
    if (sets_the_topology(options.settings))
      throw InputError({file}, "is another program's file, so --sweep cannot change its keys");
    return with_the_usual_fabric(std::move(topology));
  };
  if (is_simai_topology(plain)) return as_it_is(read_simai_topology(plain, file));
  if (is_ibnetdiscover(plain)) return as_it_is(read_ibnetdiscover(plain, file, assumed));
  try {
    if (is_slurm_conf(plain)) return as_it_is(read_slurm_conf(plain, file, assumed));
    const YamlField root = YamlField::parse(std::move(text), file);
    return is_slurm_yaml(root) ? as_it_is(read_slurm_yaml(root, assumed)) : read_yaml(root);
  } catch (const InputError&) {
    const std::optional<KnownFormat> known = known_format_of(plain);
    if (!known) throw;
    throw InputError({file},
                     fmt::format("is {}, which is not read as a topology; {}", known->name, known->remedy));
  }
}

}  // namespace

std::pair<NodeIndex, NodeIndex> read_ends(const YamlField& field, const Topology& topology) {
  const std::vector<YamlField> ends = field["between"].items();
  if (ends.size() != 2 || ends[0].text() == ends[1].text())
    field.fail("'between' needs two different names, like [h0, leaf0]");
  return {read_node(ends[0], topology), read_node(ends[1], topology)};
}

Reference read_reference(const YamlField& field) {
  const fs::path file = fs::path(field.where().file).parent_path() / field.text();
  std::error_code absent;
  return {fs::is_regular_file(file, absent) ? fs::absolute(file).string() : field.text(), field.where()};
}

Wire read_wire(const YamlField& field, std::vector<std::string> more_keys) {
  if (!field.is_map() && more_keys.empty()) return {field.rate()};
  more_keys.insert(more_keys.end(), {"rate", "latency", "efficiency"});
  field.allow_keys(more_keys);
  Wire wire{field["rate"].rate()};
  if (const auto latency = field.find("latency")) wire.latency = latency->time();
  if (const auto efficiency = field.find("efficiency")) {
    if (efficiency->share(1) < 0.01) efficiency->fail("'efficiency' must be at least 1%");
    wire.efficiency = efficiency->share(1);
    wire.rate.bits_per_second *= wire.efficiency;
  }
  return wire;
}

HostShape read_host_shape(const YamlField& field, HostShape shape, std::vector<std::string> more_keys) {
  more_keys.insert(more_keys.end(), {"gpu", "gpus", "nics", "nvlink", "forwards"});
  field.allow_keys(more_keys);
  if (const auto gpu = field.find("gpu")) shape.gpu = read_reference(*gpu);
  if (const auto gpus = field.find("gpus")) shape.gpus = gpus->integer(1, HostShape::kMostGpus);
  const auto nics = field.find("nics");
  shape.nics = nics ? nics->integer(1, shape.gpus) : std::min(shape.nics, shape.gpus);
  if (const auto nvlink = field.find("nvlink")) shape.nvlink = read_wire(*nvlink);
  if (const auto forwards = field.find("forwards")) shape.forwards = forwards->boolean();
  return shape;
}

Topology read_topology(const YamlField& field, const ScenarioOptions& options, const ClusterDemand& demand) {
  if (field.is_map()) return read_map(with_topology_settings(field, options.settings), demand, false);
  const NamedFile found = locate_file(field, options.topology_folders, "topology");
  return read_file(found.file, options, [&](const YamlField& root) {
    return read_map(with_topology_settings(root, options.settings), demand, found.by_name);
  });
}

Topology load_topology(const std::string& name, const ScenarioOptions& options, const ClusterDemand& demand) {
  const NamedFile found = locate_file(name, fs::path(), options.topology_folders, "topology");
  return read_file(found.file, options, [&](const YamlField& root) {
    if (!root.find("jobs") && !(root.find("topology") && root["topology"].is_map()))
      return read_map(with_topology_settings(root, options.settings), demand, found.by_name);
    // A scenario's cluster has the size of its own jobs, unless the caller has others for it.
    if (!root.find("jobs") || demand.hosts_needed(1) > 0)
      return read_topology(root["topology"], options, demand);
    ScenarioOptions its_own = options;
    its_own.topology.reset();
    return load_scenario(found.file, its_own).topology;
  });
}

}  // namespace echelon
