// Slurm's topology.yaml, which lists several topologies of one cluster.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "workload/formats/slurm_tree.h"

namespace echelon {
namespace {

/// The cluster's default, or else the first. A flat one names no nodes, so it comes last.
const YamlField& chosen_among(const std::vector<YamlField>& topologies) {
  const auto preference = [](const YamlField& topology) {
    if (!topology.find("tree") && !topology.find("block") && topology.find("flat")) return 0;
    const auto is_default = topology.find("cluster_default");
    return is_default && is_default->boolean() ? 2 : 1;
  };
  return *std::ranges::max_element(topologies, {}, preference);
}

std::vector<std::string> names_under(const YamlField& entry, const std::string& key, SlurmTree& tree) {
  const auto field = entry.find(key);
  if (!field) return {};
  std::vector<std::string> lists;
  for (const YamlField& list : field->items()) lists.push_back(list.text(YamlField::kLargestFile.count));
  return tree.expand(join(lists, ","), field->where());
}

}  // namespace

bool is_slurm_yaml(const YamlField& root) {
  if (root.is_map()) return false;
  const std::vector<YamlField> entries = root.items();
  return !entries.empty() && entries[0].is_map() && entries[0].find("topology");
}

Topology read_slurm_yaml(const YamlField& root, const FabricAssumptions& assumed) {
  const std::vector<YamlField> topologies = root.items();
  const YamlField& chosen = chosen_among(topologies);
  const std::string name = quote(chosen["topology"].text());
  if (chosen.find("ring") || chosen.find("torus3d"))
    chosen.fail(name +
                " is one of Slurm's rings or tori, which are not read; describe it with 'generate: torus'");
  const bool has_blocks = chosen.find("block").has_value();
  if (!has_blocks && !chosen.find("tree"))
    chosen.fail(name +
                " has no 'tree' or 'block', so it names no nodes; describe it with 'generate: leaf-spine'");
  const std::string noun = has_blocks ? "block" : "switch";
  SlurmTree tree(assumed);
  for (const YamlField& entry :
       (has_blocks ? chosen["block"]["blocks"] : chosen["tree"]["switches"]).items()) {
    entry.allow_keys({noun, "nodes", "children", "link_speed"});
    tree.add({entry[noun].text(), entry.where(), has_blocks, names_under(entry, "nodes", tree),
              names_under(entry, "children", tree)});
  }
  Topology topology = std::move(tree).build(root.where().file);
  if (topologies.size() > 1)
    topology.diagnostics.add(
        Diagnostic::Kind::interpretation,
        fmt::format(
            "Of the file's {} topologies, {} is read; 'cluster_default: true' chooses a tree or blocks.",
            topologies.size(), name));
  return topology;
}

}  // namespace echelon
