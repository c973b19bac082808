#include "workload/scenario/scenario.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <variant>

#include "base/text.h"
#include "workload/compute/estimate.h"
#include "workload/job/training_graph.h"
#include "workload/scenario/readers.h"
#include "workload/trace/trace.h"

namespace echelon {
namespace {

/// A described job's graph depends on its placement, and a cluster's size on its jobs.
using Workload = std::variant<JobGraph, Description>;

/// The topology is read after the jobs, and only then are its faults reported.
std::vector<int> dimensions_in(const YamlField& root, const ScenarioOptions& options) {
  try {
    if (options.topology) return load_topology(*options.topology, options, {{1}}).dimensions;
    return read_topology(root["topology"], options, {{1}}).dimensions;
  } catch (const InputError&) {
    return {};
  }
}

JobGraph read_traced_job(const YamlField& root, const YamlField& job, const ScenarioOptions& options,
                         Diagnostics& diagnostics) {
  const YamlField field = job["trace"];
  if (!options.reads_traces) field.fail("a trace can be simulated or planned, but not played");
  std::optional<int> ranks;
  if (const auto placement = job.find("placement")) ranks = static_cast<int>(placement->items().size());
  if (const auto stated = job.find("ranks")) ranks = stated->integer(1, kMostRanks);
  try {
    const std::filesystem::path path = std::filesystem::path(job.where().file).parent_path() / field.text();
    Trace trace = read_trace(path, {.ranks = ranks, .dimensions = dimensions_in(root, options)});
    for (const std::string& note : trace.summary.notes)
      diagnostics.add(Diagnostic::Kind::interpretation, printable(job_name_for(path) + ": " + note));
    return std::move(trace.graph);
  } catch (const InputError& error) {
    field.fail(error.what());
  }
}

Workload read_workload(const YamlField& root, const YamlField& job, const ScenarioOptions& options,
                       Diagnostics& diagnostics) {
  std::vector<std::string> keys = {"name",       "placement", "start", "iterations",
                                   "stragglers", "deadline",  "inlets"};
  if (job.is_map() && job.find("trace")) {
    keys.insert(keys.end(), {"trace", "ranks"});
    job.allow_keys(keys);
    return read_traced_job(root, job, options, diagnostics);
  }
  keys.insert(keys.end(), {"tasks", "trace"});
  const auto tasks = job.find("tasks");
  if (!tasks) keys.insert(keys.end(), kDescriptionKeys.begin(), kDescriptionKeys.end());
  job.allow_keys(keys);
  if (!tasks) {
    if (!job.find("parallel"))
      job.fail("a job needs either 'tasks', a 'trace', or a description with 'parallel' and 'batch'");
    return read_description(job, options);
  }
  const auto placement = job.find("placement");
  if (!placement) return read_explicit_job(*tasks, std::nullopt);
  if (placement->items().empty()) placement->fail("'placement' needs a host for each rank");
  return read_explicit_job(*tasks, static_cast<int>(placement->items().size()));
}

int ranks_of(const Workload& workload) {
  const auto* described = std::get_if<Description>(&workload);
  return described != nullptr ? described->training.rank_count() : std::get<JobGraph>(workload).rank_count();
}

struct Site {
  const Topology& topology;
  bool is_assumed;
  const Hardware& hardware;
  const std::vector<GpuIndex>& placement;
  std::optional<double> tasks_wanted;  // If the iteration may be shortened.
};

JobGraph graph_of(Workload& workload, const YamlField& field, const Site& site, GpuCatalogue* gpus) {
  auto* described = std::get_if<Description>(&workload);
  if (described == nullptr) return std::get<JobGraph>(workload);
  const auto& [topology, is_assumed, hardware, placement, tasks_wanted] = site;
  Training& job = described->training;
  // Nobody spreads shards over the network on purpose, so an assumed one does not carry their traffic.
  if (is_assumed) job.tensor_exchange = {};
  if (!is_assumed && job.shards > 1 && !field.find("model") && !field.find("activation"))
    field.fail(
        "with 'tp', the job needs either 'activation' or a 'model' to work its shards' traffic out from");
  for (int rank = 0; rank < job.rank_count() && job.tensor_exchange.count > 0; ++rank) {
    job.shards_share_a_host &= topology.host_index_of(placement[rank]) ==
                               topology.host_index_of(placement[rank - rank % job.shards]);
  }
  Training kept = job;
  if (tasks_wanted) kept.pipeline.micro_batches = micro_batches_within(job, *tasks_wanted);
  if (kept.pipeline.micro_batches < job.pipeline.micro_batches)
    described->kept_micro_batches = kept.pipeline.micro_batches;
  if (task_bound(kept) > JobGraph::kMostTasks) {
    field.fail(
        fmt::format("the job would have about {:.3g} tasks, above the limit of {}; use larger buckets, or "
                    "fewer micro-batches or ranks",
                    task_bound(kept), JobGraph::kMostTasks));
  }
  if (described->wants_an_estimate && gpus != nullptr)
    estimate_times(*described, *gpus, topology, hardware, placement);
  return training_graph(job, field.where().file, described->kept_micro_batches);
}

Job job_of(Workload workload, const YamlField& field, const Scenario& scenario,
           std::vector<GpuIndex> placement, GpuCatalogue* gpus, std::optional<double> tasks_wanted) {
  JobGraph graph = graph_of(
      workload, field,
      {scenario.topology, scenario.topology_assumed, scenario.hardware, placement, tasks_wanted}, gpus);
  Job job{field["name"].text(), std::move(graph), std::move(placement)};
  read_running(field, job);
  if (auto* described = std::get_if<Description>(&workload)) job.description = std::move(*described);
  return job;
}

QueuedJob queued(Workload workload, const YamlField& field, const Scenario& scenario, Placer& placer,
                 const ScenarioOptions& options) {
  // Each change in a stream is simulated anew, so its iterations are kept far shorter.
  static constexpr double kTasksWanted = 2000;
  QueuedJob job{field["name"].text(), field.where(),         ranks_of(workload), {},
                read_start(field),    read_iterations(field)};
  if (field.find("placement")) job.placement = placer.place(field, job.ranks);
  if (!job.iterations && !scenario.horizon)
    field.fail(
        "the jobs take turns on the topology's GPUs, so each needs 'iterations', or the scenario a "
        "'horizon'");
  job.on_gpus = [workload = std::move(workload), field, gpus = options.gpus](
                    const Scenario& site, std::vector<GpuIndex> placement) {
    return job_of(workload, field, site, std::move(placement), gpus.get(), kTasksWanted);
  };
  return job;
}

Topology assumed_topology(int ranks, BitRate rate, const char* reason) {
  Topology topology = Topology::star(ranks, rate);
  topology.diagnostics.add(
      Diagnostic::Kind::assumed_links,
      fmt::format("{}, so each rank has its own {} link (--link-rate).", reason, to_string(rate)));
  return topology;
}

std::vector<YamlField> jobs_in(const YamlField& root) {
  check_format_version(root);
  root.allow_keys(kScenarioKeys);
  std::vector<YamlField> jobs = root["jobs"].items();
  if (jobs.empty()) root.fail("'jobs' needs at least one job");
  return jobs;
}

Scenario read_scenario(const YamlField& root, const std::vector<YamlField>& jobs,
                       const ScenarioOptions& options) {
  Scenario scenario;
  if (const auto horizon = root.find("horizon")) {
    scenario.horizon = horizon->time();
    if (scenario.horizon == Seconds{0}) horizon->fail("'horizon' must be above zero");
  }
  if (const auto hardware = root.find("hardware")) scenario.hardware = read_hardware(*hardware);

  const std::string too_large = fmt::format("the jobs together are above the limit of {} tasks or {} ranks",
                                            JobGraph::kMostTasks, kMostRanks);
  std::vector<Workload> workloads;
  std::set<std::string> names;
  ClusterDemand demand;
  Diagnostics of_traces;
  const auto topology = root.find("topology");
  scenario.topology_assumed = !topology && !options.topology;
  std::int64_t ranks = 0;
  for (const YamlField& field : jobs) {
    const int own = ranks_of(workloads.emplace_back(read_workload(root, field, options, of_traces)));
    if (!names.insert(field["name"].text()).second)
      field.fail("two jobs are named " + quote(field["name"].text()));
    if ((ranks += own) > kMostRanks && (scenario.topology_assumed || !options.may_queue))
      field.fail(too_large);
    Placer::add_demand(field, own, demand);
  }

  if (scenario.topology_assumed && sets_the_topology(options.settings))
    root.fail("the scenario has no 'topology' whose keys could be changed");
  scenario.topology = options.topology ? load_topology(*options.topology, options, demand)
                      : topology       ? read_topology(*topology, options, demand)
                                       : assumed_topology(static_cast<int>(ranks), options.assumed_link_rate,
                                                          "The scenario has no topology");
  scenario.diagnostics = scenario.topology.diagnostics;
  scenario.diagnostics.add(of_traces);
  Placer placer(scenario.topology);
  const auto queue = root.find("queue");
  if (queue) scenario.backfills = queue->choice({"fifo", "backfill"}) == 1;
  if (queue && !options.may_queue)
    queue->fail("a stream of jobs can be simulated with `echelon sim`, but not planned or played");
  if (options.may_queue && (queue || (jobs.size() > 1 && !placer.has_room_for(demand)))) {
    for (std::size_t i = 0; i < jobs.size(); ++i)
      scenario.stream.push_back(queued(std::move(workloads[i]), jobs[i], scenario, placer, options));
    return scenario;
  }
  // What is left out takes no time on the clock, which other jobs and a horizon would notice.
  constexpr double kTasksOfALoneJob = 200'000;
  const bool may_shorten = options.may_shorten && jobs.size() == 1 && !scenario.horizon;
  std::size_t tasks = 0;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    std::vector<GpuIndex> placement = placer.place(jobs[i], ranks_of(workloads[i]));
    const Job& job = scenario.jobs.emplace_back(
        job_of(std::move(workloads[i]), jobs[i], scenario, std::move(placement), options.gpus.get(),
               may_shorten ? std::optional(kTasksOfALoneJob) : std::nullopt));
    if ((tasks += job.graph.tasks().size()) > JobGraph::kMostTasks) jobs[i].fail(too_large);
    if (job.graph.left_out().times == 0) continue;
    scenario.diagnostics.add(
        Diagnostic::Kind::interpretation,
        fmt::format("{} of a replica's {} micro-batches are simulated, and the rest go at their pace; "
                    "--exact simulates all.",
                    *job.description->kept_micro_batches, job.description->training.pipeline.micro_batches));
  }
  return scenario;
}

}  // namespace

Scenario load_scenario(const std::filesystem::path& file, const ScenarioOptions& options) {
  const YamlField root = with_settings(YamlField::load(file), options.settings);
  return read_scenario(root, jobs_in(root), options);
}

void for_each_job_alone(const std::filesystem::path& file, const ScenarioOptions& options,
                        const std::function<void(Scenario, const SourceLine&)>& visit) {
  const YamlField root = YamlField::load(file);
  for (const YamlField& job : jobs_in(root)) visit(read_scenario(root, {job}, options), job.where());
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
  scenario.diagnostics = scenario.topology.diagnostics;
  std::vector<GpuIndex> placement(ranks);
  std::iota(placement.begin(), placement.end(), 0);
  scenario.jobs.push_back({name, std::move(graph), std::move(placement)});
  return scenario;
}

JobGraph parse_job(const std::string& text, const std::string& file, const std::string& name,
                   const Topology& topology, const std::vector<GpuIndex>& placement,
                   ScenarioOptions options) {
  options.opens_paths = false;
  const YamlField root = YamlField::parse(text, file);
  check_format_version(root);
  const std::vector<YamlField> jobs = root["jobs"].items();
  const auto job = std::find_if(jobs.begin(), jobs.end(), [&](const YamlField& field) {
    return jobs.size() == 1 || field["name"].text() == name;
  });
  if (job == jobs.end()) root.fail(fmt::format("no job is named {}; set ECHELON_JOB", quote(name)));
  if (job->find("trace")) job->fail("a trace cannot be declared; describe the job, or let it be learned");
  Diagnostics none;
  Workload workload = read_workload(root, *job, options, none);
  if (ranks_of(workload) != std::ssize(placement))
    job->fail(
        fmt::format("the job has {}, and {} running", counted(ranks_of(workload), "rank"), placement.size()));
  return graph_of(workload, *job, {topology, false, {}, placement}, options.gpus.get());
}

Scenario parse_scenario(const std::string& text, const std::string& file, const ScenarioOptions& options) {
  const YamlField root = YamlField::parse(text, file);
  return read_scenario(root, jobs_in(root), options);
}

}  // namespace echelon
