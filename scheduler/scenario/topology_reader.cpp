#include <algorithm>

#include "scheduler/base/text.h"
#include "scheduler/scenario/readers.h"

namespace echelon {
namespace {

namespace fs = std::filesystem;

std::string new_name(const YamlField& field, const Topology& topology) {
  if (topology.find(field.text()))
    field.fail(quote(field.text()) + " names two hosts or switches; rename one");
  return field.text();
}

Topology read_graph(const YamlField& field) {
  check_format_version(field);
  field.allow_keys({"version", "hosts", "switches", "links"});
  Topology topology;
  for (const YamlField& host : field["hosts"].items()) topology.add_host(new_name(host, topology));
  if (topology.hosts().empty()) field.fail("a topology needs at least one host");
  if (const auto switches = field.find("switches")) {
    for (const YamlField& entry : switches->items()) topology.add_switch(new_name(entry, topology));
  }
  for (const YamlField& link : field["links"].items()) {
    link.allow_keys({"between", "rate", "latency"});
    const std::vector<YamlField> ends = link["between"].items();
    if (ends.size() != 2 || ends[0].text() == ends[1].text()) {
      link.fail("'between' needs two different names, like [h0, leaf0]");
    }
    const auto latency = link.find("latency");
    topology.connect(read_node(ends[0], topology), read_node(ends[1], topology), link["rate"].rate(),
                     latency ? latency->time() : Seconds{0});
  }
  return topology;
}

fs::path locate(const YamlField& field, const ScenarioOptions& options) {
  std::error_code ignored;
  fs::path beside = fs::path(field.where().file).parent_path() / field.text();
  if (fs::is_regular_file(beside, ignored)) return beside;
  std::vector<std::string> names;
  for (const fs::path& folder : options.topology_folders) {
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() != ".yaml") continue;
      if (entry.path().stem() == lowercase(field.text())) return entry.path();
      names.push_back(entry.path().stem());
    }
  }
  std::sort(names.begin(), names.end());
  field.fail(quote(field.text()) + " is neither a file nor a known topology; " +
             suggest(field.text(), names));
}

}  // namespace

NodeIndex read_node(const YamlField& field, const Topology& topology) {
  const auto node = topology.find(field.text());
  if (!node)
    field.fail("the topology has no " + quote(field.text()) + "; " + suggest(field.text(), topology.names()));
  return *node;
}

Topology read_topology(const YamlField& field, const ScenarioOptions& options) {
  return read_graph(field.is_map() ? field : YamlField::load(locate(field, options)));
}

}  // namespace echelon
