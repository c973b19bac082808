// Changes to a scenario's keys that are made as it is read.

#include <algorithm>
#include <map>
#include <span>

#include "base/text.h"
#include "workload/scenario/readers.h"

namespace echelon {
namespace {

using Path = std::span<const std::string>;

/// A single value that is short for a map stands under this key of it.
const std::map<std::string, std::string> kShortFor = {
    {"model", "from"}, {"schedule", "kind"}, {"nic", "rate"}, {"nvlink", "rate"}};

// NOLINTNEXTLINE(misc-no-recursion): as deep as the path, which is limited.
YamlField with_value(const YamlField& field, Path path, const Setting& setting) {
  if (path.empty()) return field.single_value(setting.value);
  if (field.is_list()) {
    std::vector<YamlField> entries = field.items();
    bool is_found = false;
    for (std::size_t index = 0; index < entries.size(); ++index) {
      const auto name = entries[index].is_map() ? entries[index].find("name") : std::nullopt;
      if (path[0] != "*" && path[0] != std::to_string(index) && !(name && lowercase(name->text()) == path[0]))
        continue;
      entries[index] = with_value(entries[index], path.subspan(1), setting);
      is_found = true;
    }
    if (!is_found)
      field.fail("in " + quote(setting.key) + ", the list has no entry with the name or number " +
                 quote(path[0]));
    return field.list_of(entries);
  }
  YamlField inner = field.find(path[0]).value_or(field.empty_map());
  if (path.size() > 1 && !inner.is_map() && kShortFor.contains(path[0]))
    inner = field.empty_map().with(kShortFor.at(path[0]), inner);
  return field.with(path[0], with_value(inner, path.subspan(1), setting));
}

std::vector<std::string> path_of(const Setting& setting) {
  constexpr std::size_t kLongestPath = 16;
  std::vector<std::string> path = split(lowercase(setting.key), '.');
  if (path.empty() || path.size() > kLongestPath)
    throw InputError(quote(setting.key) + " is not like topology.nic.rate");
  if (std::ranges::count(kScenarioKeys, path[0]) == 0) path.insert(path.begin(), {"jobs", "*"});
  return path;
}

bool is_inside_the_topology(const Setting& setting) {
  const std::vector<std::string> path = path_of(setting);
  return path.size() > 1 && path[0] == "topology";
}

}  // namespace

YamlField with_settings(YamlField scenario, const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) {
    if (!is_inside_the_topology(setting)) scenario = with_value(scenario, path_of(setting), setting);
  }
  return scenario;
}

YamlField with_topology_settings(YamlField topology, const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) {
    if (is_inside_the_topology(setting))
      topology = with_value(topology, Path(path_of(setting)).subspan(1), setting);
  }
  return topology;
}

bool sets_the_topology(const std::vector<Setting>& settings) {
  return std::ranges::any_of(settings, is_inside_the_topology);
}

}  // namespace echelon
