#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "scheduler/base/text.h"
#include "scheduler/base/text_lines.h"
#include "scheduler/formats/foreign_topologies.h"
#include "scheduler/formats/host_list.h"
#include "scheduler/job/task.h"

namespace echelon {
namespace {

const std::vector<std::string> kKeys = {"switchname", "blockname",  "nodes",   "switches",
                                        "linkspeed",  "blocksizes", "ringname"};

/// A block is read as a leaf switch.
class SlurmReader {
 public:
  SlurmReader(std::string_view text, const std::string& file, const SlurmAssumptions& assumed)
      : lines_(text, file), assumed_(assumed), names_left_(kMostRanks / assumed.gpus_per_node) {}

  Topology read() && {
    while (lines_.next()) read_line();
    add_nodes();
    if (topology_.hosts().empty()) throw InputError({lines_.where().file}, "names no nodes");
    join_switches();
    topology_.rules.routing = Routing::destination;
    topology_.notes.push_back(fmt::format(
        "Slurm's file has no rates or GPUs. Taken: {} a node (--gpus-per-node), {} links (--link-rate), and "
        "leaves "
        "oversubscribed by {:g}:1 (--oversubscription).",
        counted(assumed_.gpus_per_node, "GPU"), to_string(assumed_.link_rate), assumed_.oversubscription));
    return std::move(topology_);
  }

 private:
  struct Switch {
    std::string name;
    SourceLine where;
    bool is_block = false;
    std::vector<std::string> nodes;
    std::vector<std::string> children;
    NodeIndex index = 0;
    std::vector<std::size_t> parents;
    std::size_t children_left = 0;
    double rate = 0;  // Of all its uplinks.
  };

  void read_line() {
    Switch entry{.where = lines_.where()};
    std::vector<std::string> seen;
    for (std::size_t word = 0; word < lines_.words().size(); ++word) {
      const std::string_view pair = lines_.words()[word];
      const std::size_t equals = pair.find('=');
      if (equals == std::string_view::npos)
        lines_.fail("expected Key=value with no spaces, not " + quote(pair));
      const std::string key = lowercase(pair.substr(0, equals));
      std::string_view value = pair.substr(equals + 1);
      if (value.size() > 1 && value.front() == '"' && value.back() == '"')
        value = value.substr(1, value.size() - 2);
      if (std::count(kKeys.begin(), kKeys.end(), key) == 0)
        lines_.fail("unknown key " + quote(pair.substr(0, equals)) + "; " + suggest(key, kKeys));
      if (std::count(seen.begin(), seen.end(), key) > 0)
        lines_.fail(quote(pair.substr(0, equals)) + " is given twice");
      seen.push_back(key);
      if (key == "ringname") lines_.fail("ring topologies are not read; describe it with 'generate: torus'");
      if (key.ends_with("name"))
        entry = {std::string(value), entry.where, key == "blockname", std::move(entry.nodes),
                 std::move(entry.children)};
      if (key != "nodes" && key != "switches") continue;
      auto& names = key == "nodes" ? entry.nodes : entry.children;
      names = lines_.parsed(word, [&](std::string_view) { return expand_host_list(value, names_left_); });
      names_left_ -= names.size();
    }
    if (seen == std::vector<std::string>{"blocksizes"}) return;
    if (entry.name.empty()) lines_.fail("the line needs a SwitchName or a BlockName");
    if (!by_name_.try_emplace(entry.name, switches_.size()).second)
      lines_.fail(quote(entry.name) + " is defined twice");
    switches_.push_back(std::move(entry));
  }

  void add_nodes() {
    for (Switch& entry : switches_) {
      for (const std::string& node : entry.nodes) {
        if (by_name_.contains(node))
          throw InputError(entry.where, quote(node) + " names both a node and a switch");
        if (topology_.find_host(node) == nullptr)
          topology_.add_host(node, {.gpus = assumed_.gpus_per_node, .forwards = false});
      }
      entry.index = topology_.add_switch(entry.name);
      for (const std::string& node : entry.nodes)
        topology_.connect(topology_.find_host(node)->first_nic, entry.index, {assumed_.link_rate});
      entry.rate = assumed_.link_rate.bits_per_second * static_cast<double>(entry.nodes.size()) /
                   assumed_.oversubscription;
    }
  }

  void add_root_of_blocks() {
    Switch root{"(all blocks)"};
    for (const Switch& entry : switches_) {
      if (entry.is_block) root.children.push_back(entry.name);
    }
    if (root.children.size() < 2) return;
    root.index = topology_.add_switch(root.name);
    topology_.notes.emplace_back("Each block is a switch, and one more joins them.");
    switches_.push_back(std::move(root));
  }

  /// From the leaves up, each switch's uplinks together carry all that comes from below.
  void join_switches() {
    add_root_of_blocks();
    std::vector<std::size_t> ready;
    for (std::size_t parent = 0; parent < switches_.size(); ++parent) {
      for (const std::string& name : switches_[parent].children) {
        const auto child = by_name_.find(name);
        if (child == by_name_.end())
          throw InputError(switches_[parent].where, "no line defines switch " + quote(name));
        switches_[child->second].parents.push_back(parent);
      }
      switches_[parent].children_left = switches_[parent].children.size();
      if (switches_[parent].children.empty()) ready.push_back(parent);
    }
    for (std::size_t next = 0; next < ready.size(); ++next) {
      const Switch& child = switches_[ready[next]];
      const double each = child.rate / static_cast<double>(std::max<std::size_t>(child.parents.size(), 1));
      for (const std::size_t parent : child.parents) {
        if (each > 0) topology_.connect(child.index, switches_[parent].index, {{each}});
        switches_[parent].rate += each;
        if (--switches_[parent].children_left == 0) ready.push_back(parent);
      }
    }
    for (const Switch& entry : switches_) {
      if (entry.children_left > 0)
        throw InputError(entry.where, "the switches below " + quote(entry.name) + " form a cycle");
    }
  }

  TextLines lines_;
  const SlurmAssumptions& assumed_;
  std::size_t names_left_;
  Topology topology_;
  std::vector<Switch> switches_;
  std::map<std::string, std::size_t> by_name_;
};

}  // namespace

bool is_slurm_topology(std::string_view text) {
  TextLines lines(text, "");
  if (!lines.next()) return false;
  const std::string_view first = lines.words()[0];
  const std::size_t end = first.find_first_of("=:{[\"");
  return end != std::string_view::npos && first[end] == '=';
}

Topology read_slurm_topology(std::string_view text, const std::string& file,
                             const SlurmAssumptions& assumed) {
  return SlurmReader(text, file, assumed).read();
}

}  // namespace echelon
