#include "scheduler/scenario/scenario.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>
#include <variant>

#include "scheduler/base/text.h"
#include "scheduler/scenario/readers.h"

namespace echelon {
namespace {

/// A described job's graph depends on its placement, and a cluster's size on its jobs.
using Workload = std::variant<JobGraph, Training>;

JobGraph read_traced_job(const YamlField& job, const ScenarioOptions& options) {
  const YamlField trace = job["trace"];
  if (!options.read_trace) trace.fail("a trace can be simulated or planned, but not played");
  std::optional<int> ranks;
  if (const auto placement = job.find("placement")) ranks = static_cast<int>(placement->items().size());
  if (const auto stated = job.find("ranks")) ranks = stated->integer(1, kMostRanks);
  try {
    return options.read_trace(std::filesystem::path(job.where().file).parent_path() / trace.text(), ranks);
  } catch (const InputError& error) {
    trace.fail(error.what());
  }
}

Workload read_workload(const YamlField& job, const ScenarioOptions& options) {
  std::vector<std::string> keys = {"name", "placement", "start", "iterations", "stragglers"};
  if (job.is_map() && job.find("trace")) {
    keys.insert(keys.end(), {"trace", "ranks"});
    job.allow_keys(keys);
    return read_traced_job(job, options);
  }
  keys.insert(keys.end(), {"tasks", "trace"});
  const auto tasks = job.find("tasks");
  if (!tasks) keys.insert(keys.end(), kDescriptionKeys.begin(), kDescriptionKeys.end());
  job.allow_keys(keys);
  if (!tasks) {
    if (!job.find("parallel"))
      job.fail("a job needs either 'tasks', a 'trace', or a description with 'parallel' and 'batch'");
    return read_description(job);
  }
  const auto placement = job.find("placement");
  if (!placement) return read_explicit_job(*tasks, std::nullopt);
  if (placement->items().empty()) placement->fail("'placement' needs a host for each rank");
  return read_explicit_job(*tasks, static_cast<int>(placement->items().size()));
}

int ranks_of(const Workload& workload) {
  return std::visit([](const auto& either) { return either.rank_count(); }, workload);
}

JobGraph graph_of(Training job, const YamlField& field, const Topology& topology, bool is_assumed,
                  const std::vector<GpuIndex>& placement) {
  // Nobody spreads shards over the network on purpose, so an assumed one does not carry their traffic.
  if (is_assumed) job.tensor_exchange = {};
  if (!is_assumed && job.shards > 1 && !field.find("model") && !field.find("activation"))
    field.fail(
        "with 'tp', the job needs either 'activation' or a 'model' to work its shards' traffic out from");
  for (int rank = 0; rank < job.rank_count() && job.tensor_exchange.count > 0; ++rank) {
    job.shards_share_a_host &= topology.host_index_of(placement[rank]) ==
                               topology.host_index_of(placement[rank - rank % job.shards]);
  }
  if (job.task_bound() > JobGraph::kMostTasks) {
    field.fail(
        fmt::format("the job would have about {:.3g} tasks, above the limit of {}; use larger buckets, or "
                    "fewer micro-batches or ranks",
                    job.task_bound(), JobGraph::kMostTasks));
  }
  return {training_tasks(job), job.rank_count(), field.where().file, job.shards};
}

void read_running(const YamlField& field, Job& job) {
  if (const auto start = field.find("start")) job.start = start->time();
  if (const auto iterations = field.find("iterations"))
    job.iterations = iterations->integer(1, std::numeric_limits<int>::max());
  const auto stragglers = field.find("stragglers");
  if (!stragglers) return;
  for (const YamlField& entry : stragglers->items()) {
    entry.allow_keys({"rank", "slowdown"});
    job.stragglers.push_back({entry["rank"].integer(0, job.graph.rank_count() - 1),
                              entry["slowdown"].share(Hardware::kMostSlowdown)});
  }
}

Hardware read_hardware(const YamlField& field) {
  field.allow_keys({"jitter", "seed", "window", "overlap_slowdown"});
  Hardware hardware;
  if (const auto jitter = field.find("jitter")) hardware.jitter = jitter->share(Hardware::kMostJitter);
  if (const auto seed = field.find("seed")) hardware.seed = seed->integer(0, std::numeric_limits<int>::max());
  if (const auto window = field.find("window")) hardware.window = window->bytes();
  if (const auto slowdown = field.find("overlap_slowdown"))
    hardware.overlap_slowdown = slowdown->share(Hardware::kMostSlowdown);
  return hardware;
}

Topology assumed_topology(int ranks, BitRate rate, const char* reason) {
  Topology topology = Topology::star(ranks, rate);
  topology.notes.push_back(
      fmt::format("{}, so each rank has its own {} link (--link-rate).", reason, to_string(rate)));
  return topology;
}

Scenario read_scenario(const YamlField& root, const ScenarioOptions& options) {
  check_format_version(root);
  root.allow_keys({"version", "topology", "horizon", "hardware", "jobs"});
  Scenario scenario;
  if (const auto horizon = root.find("horizon")) {
    scenario.horizon = horizon->time();
    if (scenario.horizon == Seconds{0}) horizon->fail("'horizon' must be above zero");
  }
  if (const auto hardware = root.find("hardware")) scenario.hardware = read_hardware(*hardware);

  const std::vector<YamlField> jobs = root["jobs"].items();
  if (jobs.empty()) root.fail("'jobs' needs at least one job");
  const std::string too_large = fmt::format("the jobs together are above the limit of {} tasks or {} ranks",
                                            JobGraph::kMostTasks, kMostRanks);
  std::vector<Workload> workloads;
  std::set<std::string> names;
  ClusterDemand demand;
  int ranks = 0;
  for (const YamlField& field : jobs) {
    const int own = ranks_of(workloads.emplace_back(read_workload(field, options)));
    if (!names.insert(field["name"].text()).second)
      field.fail("two jobs are named " + quote(field["name"].text()));
    if ((ranks += own) > kMostRanks) field.fail(too_large);
    Placer::add_demand(field, own, demand);
  }

  const auto topology = root.find("topology");
  scenario.topology_assumed = !topology && !options.topology;
  scenario.topology =
      options.topology ? load_topology(*options.topology, options, demand)
      : topology       ? read_topology(*topology, options, demand)
                       : assumed_topology(ranks, options.assumed_link_rate, "The scenario has no topology");
  Placer placer(scenario.topology);
  std::size_t tasks = 0;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    std::vector<GpuIndex> placement = placer.place(jobs[i], ranks_of(workloads[i]));
    const auto* described = std::get_if<Training>(&workloads[i]);
    JobGraph graph = described != nullptr ? graph_of(*described, jobs[i], scenario.topology,
                                                     scenario.topology_assumed, placement)
                                          : std::get<JobGraph>(workloads[i]);
    if ((tasks += graph.tasks().size()) > JobGraph::kMostTasks) jobs[i].fail(too_large);
    read_running(jobs[i], scenario.jobs.emplace_back(
                              Job{jobs[i]["name"].text(), std::move(graph), std::move(placement)}));
  }
  return scenario;
}

}  // namespace

Scenario load_scenario(const std::filesystem::path& file, const ScenarioOptions& options) {
  return read_scenario(YamlField::load(file), options);
}

Scenario scenario_of(const std::string& name, JobGraph graph, const ScenarioOptions& options) {
  const int ranks = graph.rank_count();
  Scenario scenario{options.topology
                        ? load_topology(*options.topology, options, {{ranks}})
                        : assumed_topology(ranks, options.assumed_link_rate, "No --topology was given"),
                    !options.topology};
  if (scenario.topology.gpu_count() < static_cast<std::size_t>(ranks)) {
    throw InputError({graph.file()}, fmt::format("has {} but the topology {} has {}; give a larger one",
                                                 counted(ranks, "rank"), quote(*options.topology),
                                                 counted(scenario.topology.gpu_count(), "GPU")));
  }
  std::vector<GpuIndex> placement(ranks);
  std::iota(placement.begin(), placement.end(), 0);
  scenario.jobs.push_back({name, std::move(graph), std::move(placement)});
  return scenario;
}

JobGraph parse_job(const std::string& text, const std::string& file, const std::string& name,
                   const Topology& topology, const std::vector<GpuIndex>& placement) {
  const YamlField root = YamlField::parse(text, file);
  check_format_version(root);
  const std::vector<YamlField> jobs = root["jobs"].items();
  const auto job = std::find_if(jobs.begin(), jobs.end(), [&](const YamlField& field) {
    return jobs.size() == 1 || field["name"].text() == name;
  });
  if (job == jobs.end()) root.fail(fmt::format("no job is named {}; set ECHELON_JOB", quote(name)));
  if (job->find("trace")) job->fail("a trace cannot be declared; describe the job, or let it be learned");
  const Workload workload = read_workload(*job, {});
  if (ranks_of(workload) != std::ssize(placement))
    job->fail(
        fmt::format("the job has {}, and {} running", counted(ranks_of(workload), "rank"), placement.size()));
  const auto* described = std::get_if<Training>(&workload);
  return described != nullptr ? graph_of(*described, *job, topology, false, placement)
                              : std::get<JobGraph>(workload);
}

Scenario parse_scenario(const std::string& text, const std::string& file, const ScenarioOptions& options) {
  return read_scenario(YamlField::parse(text, file), options);
}

}  // namespace echelon
