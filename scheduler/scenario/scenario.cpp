#include "scheduler/scenario/scenario.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "scheduler/base/text.h"
#include "scheduler/scenario/readers.h"

namespace echelon {
namespace {

JobGraph read_graph(const YamlField& job) {
  std::vector<std::string> keys = {"name", "placement", "start", "iterations", "tasks"};
  const auto tasks = job.find("tasks");
  if (!tasks) keys.insert(keys.end(), kDescriptionKeys.begin(), kDescriptionKeys.end());
  job.allow_keys(keys);
  if (!tasks) {
    if (!job.find("parallel"))
      job.fail("a job needs either 'tasks', or a description with 'parallel' and 'batch'");
    return read_described_job(job);
  }
  const auto placement = job.find("placement");
  if (!placement) return read_explicit_job(*tasks, std::nullopt);
  if (placement->items().empty()) placement->fail("'placement' needs a host for each rank");
  return read_explicit_job(*tasks, static_cast<int>(placement->items().size()));
}

Job read_job(const YamlField& field) {
  JobGraph graph = read_graph(field);
  Job job{field["name"].text(), std::move(graph)};
  if (const auto start = field.find("start")) job.start = start->time();
  if (const auto iterations = field.find("iterations")) {
    job.iterations = iterations->integer(1, std::numeric_limits<int>::max());
  }
  return job;
}

/// Jobs with no placement take the next hosts in order, one rank on each.
void place(Job& job, const YamlField& field, const Topology& topology, std::size_t& next_host) {
  const auto ranks = static_cast<std::size_t>(job.graph.rank_count());
  const std::vector<NodeIndex>& hosts = topology.hosts();
  if (const auto placement = field.find("placement")) {
    for (const YamlField& host : placement->items()) {
      job.placement.push_back(read_node(host, topology));
      if (!std::binary_search(hosts.begin(), hosts.end(), job.placement.back())) {
        host.fail(quote(host.text()) + " is a switch; ranks run on hosts");
      }
    }
    if (job.placement.size() != ranks) {
      placement->fail(
          fmt::format("the job has {} ranks but 'placement' lists {}", ranks, job.placement.size()));
    }
  } else if (hosts.size() - next_host < ranks) {
    field.fail(
        fmt::format("the job has {} ranks but the topology has {} hosts left; add hosts or a 'placement'",
                    ranks, hosts.size() - next_host));
  } else {
    while (job.placement.size() < ranks) job.placement.push_back(hosts[next_host++]);
  }
  for (const NodeIndex host : job.placement) {
    if (topology.route(job.placement[0], host)) continue;
    field.fail(fmt::format("no links lead from {} to {}", quote(topology.names()[job.placement[0]]),
                           quote(topology.names()[host])));
  }
}

Scenario read_scenario(const YamlField& root, const ScenarioOptions& options) {
  check_format_version(root);
  root.allow_keys({"version", "topology", "horizon", "jobs"});
  Scenario scenario;
  if (const auto horizon = root.find("horizon")) scenario.horizon = horizon->time();

  const std::vector<YamlField> jobs = root["jobs"].items();
  if (jobs.empty()) root.fail("'jobs' needs at least one job");
  std::set<std::string> names;
  std::size_t tasks = 0;
  int ranks = 0;
  for (const YamlField& field : jobs) {
    const Job& job = scenario.jobs.emplace_back(read_job(field));
    if (!names.insert(job.name).second) field.fail("two jobs are named " + quote(job.name));
    tasks += job.graph.tasks().size();
    ranks += job.graph.rank_count();
    if (tasks > JobGraph::kMostTasks || ranks > JobGraph::kMostRanks) {
      field.fail(fmt::format("the jobs together are above the limit of {} tasks or {} ranks",
                             JobGraph::kMostTasks, JobGraph::kMostRanks));
    }
  }

  const auto topology = root.find("topology");
  scenario.topology_assumed = !topology;
  scenario.topology =
      topology ? read_topology(*topology, options) : Topology::star(ranks, options.assumed_link_rate);
  std::size_t next_host = 0;
  for (std::size_t i = 0; i < jobs.size(); ++i)
    place(scenario.jobs[i], jobs[i], scenario.topology, next_host);
  return scenario;
}

}  // namespace

Scenario load_scenario(const std::filesystem::path& file, const ScenarioOptions& options) {
  return read_scenario(YamlField::load(file), options);
}

Scenario parse_scenario(const std::string& text, const std::string& file, const ScenarioOptions& options) {
  return read_scenario(YamlField::parse(text, file), options);
}

}  // namespace echelon
