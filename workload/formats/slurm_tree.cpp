#include "workload/formats/slurm_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "workload/formats/host_list.h"
#include "workload/job/task.h"

namespace echelon {

SlurmTree::SlurmTree(const FabricAssumptions& assumed)
    : assumed_(assumed),
      gpus_per_node_(assumed.gpus_per_node.value_or(1)),
      names_left_(kMostRanks / gpus_per_node_) {}

std::vector<std::string> SlurmTree::expand(std::string_view list, const SourceLine& where) {
  std::vector<std::string> names;
  try {
    names = expand_host_list(list, names_left_);
  } catch (const InputError& error) {
    throw InputError(where, error.what());
  }
  names_left_ -= names.size();
  std::unordered_set<std::string_view> seen;
  std::vector<std::string> distinct;
  for (const std::string& name : names) {
    if (seen.insert(name).second) distinct.push_back(name);
  }
  return distinct;
}

void SlurmTree::add(Switch entry) {
  if (!by_name_.try_emplace(entry.name, switches_.size()).second)
    throw InputError(entry.where, quote(entry.name) + " is defined twice");
  switches_.push_back(std::move(entry));
}

Topology SlurmTree::build(const std::string& file) && {
  drop_descendants();
  add_root_of_blocks();
  add_nodes();
  if (topology_.hosts().empty()) throw InputError({file}, "names no nodes");
  join_switches();
  topology_.rules.routing = Routing::destination;
  topology_.diagnostics.add(
      Diagnostic::Kind::assumed_links,
      fmt::format("Slurm's file has no rates or GPUs. Taken: {} a node (--gpus-per-node), {} links "
                  "(--link-rate), and "
                  "leaves oversubscribed by {:g}:1 (--oversubscription).",
                  counted(gpus_per_node_, "GPU"), to_string(assumed_.link_rate), assumed_.oversubscription));
  return std::move(topology_);
}

/// An upper switch lists the nodes of the leaves below it, and has no link to them.
void SlurmTree::drop_descendants() {
  std::unordered_set<std::string_view> at_leaves;
  for (const Switch& entry : switches_) {
    if (entry.children.empty()) at_leaves.insert(entry.nodes.begin(), entry.nodes.end());
  }
  for (Switch& entry : switches_) {
    if (!entry.children.empty())
      std::erase_if(entry.nodes, [&](const std::string& node) { return at_leaves.contains(node); });
  }
}

void SlurmTree::add_root_of_blocks() {
  Switch root{"(all blocks)"};
  for (const Switch& entry : switches_) {
    if (entry.is_block) root.children.push_back(entry.name);
  }
  if (root.children.size() < 2) return;
  topology_.diagnostics.add(Diagnostic::Kind::interpretation,
                            "Each block is a switch, and one more joins them.");
  switches_.push_back(std::move(root));
}

void SlurmTree::add_nodes() {
  std::unordered_set<std::string_view> nodes;
  for (const Switch& entry : switches_) nodes.insert(entry.nodes.begin(), entry.nodes.end());
  for (const Switch& entry : switches_) {
    for (const std::string& node : entry.nodes) {
      if (topology_.find_host(node) == nullptr)
        topology_.add_host(node, {.gpus = gpus_per_node_, .forwards = false});
    }
    // Slurm lets a switch have a node's name.
    const NodeIndex index =
        topology_.add_switch(nodes.contains(entry.name) ? entry.name + " (switch)" : entry.name);
    for (const std::string& node : entry.nodes)
      topology_.connect(topology_.find_host(node)->first_nic, index, {assumed_.link_rate});
    vertices_.push_back({.index = index,
                         .children_left = entry.children.size(),
                         .rate = assumed_.link_rate.bits_per_second *
                                 static_cast<double>(entry.nodes.size()) / assumed_.oversubscription});
  }
}

/// From the leaves up, each switch's uplinks together carry all that comes from below.
void SlurmTree::join_switches() {
  std::vector<std::size_t> ready;
  for (std::size_t parent = 0; parent < switches_.size(); ++parent) {
    for (const std::string& name : switches_[parent].children) {
      const auto child = by_name_.find(name);
      if (child == by_name_.end())
        throw InputError(switches_[parent].where, "no line defines switch " + quote(name));
      vertices_[child->second].parents.push_back(parent);
    }
    if (switches_[parent].children.empty()) ready.push_back(parent);
  }
  for (std::size_t next = 0; next < ready.size(); ++next) {
    const Vertex& child = vertices_[ready[next]];
    const double each = child.rate / static_cast<double>(std::max<std::size_t>(child.parents.size(), 1));
    for (const std::size_t parent : child.parents) {
      if (each > 0) topology_.connect(child.index, vertices_[parent].index, {{each}});
      vertices_[parent].rate += each;
      if (--vertices_[parent].children_left == 0) ready.push_back(parent);
    }
  }
  for (std::size_t at = 0; at < switches_.size(); ++at) {
    if (vertices_[at].children_left > 0)
      throw InputError(switches_[at].where,
                       "the switches below " + quote(switches_[at].name) + " form a cycle");
  }
}

}  // namespace echelon
