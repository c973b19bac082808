#include "cluster/planning/reported_job.h"

#include <fmt/core.h>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/trace/readers.h"

namespace echelon::cluster {
namespace {

struct PlacedRank {
  const Report* report;
  GpuIndex gpu;
};

/// A plan for the wrong GPU is a plan for the wrong NIC, so none is guessed.
GpuIndex reported_gpu(const Report& report, const Host& host, const std::string& host_name) {
  const int rank = *report.recording.process.rank;
  if (!report.gpu && host.shape.gpus > 1) {
    throw InputError(fmt::format("the GPU of rank {} is not known; the agent on {} must see it through NVML",
                                 rank, quote(host_name)));
  }
  const int gpu = report.gpu.value_or(0);
  if (gpu >= host.shape.gpus) {
    throw InputError(fmt::format("rank {} is on GPU {} of {}, to which the topology gives only {}", rank, gpu,
                                 quote(host_name), counted(host.shape.gpus, "GPU")));
  }
  return host.first_gpu + gpu;
}

std::vector<PlacedRank> placed_ranks(const JobReports& reports, const Topology& topology) {
  std::map<int, PlacedRank> found;
  for (const auto& [name, own] : reports) {
    const Host* host = topology.find_host(name);
    if (host == nullptr) host = topology.find_host(name.substr(0, name.find('.')));
    if (host == nullptr)
      throw InputError(
          fmt::format("the topology has no host {}; give that agent its name with --host", quote(name)));
    for (const Report& report : own) {
      const int rank = *report.recording.process.rank;
      if (!found.try_emplace(rank, PlacedRank{&report, reported_gpu(report, *host, name)}).second)
        throw InputError(fmt::format("two processes are rank {}; give each job its own ECHELON_JOB", rank));
    }
  }
  std::vector<PlacedRank> ranks;
  for (const auto& [rank, placed] : found) {
    if (rank != std::ssize(ranks)) break;
    ranks.push_back(placed);
  }
  if (ranks.empty() || ranks.size() < found.size())
    throw InputError(fmt::format("rank {} has not reported", ranks.size()));
  return ranks;
}

/// A bucket that queued behind another was ready at some time since that one was. A replay takes the latest.
/// A plan built on that would keep the queue and so confirm itself, while one built on the earliest is put
/// right by the next report.
void assume_queued_buckets_were_ready(std::vector<Recording::Call>& calls) {
  // Of the time that the one before took. A rank also waits for its peers to end that one.
  constexpr double kQueued = 0.25;
  std::map<CommunicatorId, std::pair<Timing, double>> previous;  // As seen, and when it is taken as ready.
  for (Recording::Call& call : calls) {
    if (infer_role(call.operation, call.size) != Role::bulk || call.timing.end == Timing::kNever) continue;
    const Timing seen = call.timing;
    const auto [entry, is_first] = previous.try_emplace(call.communicator);
    const auto [before, ready] = entry->second;
    if (!is_first && seen.ready - before.end < kQueued * (before.end - before.ready))
      call.timing.ready = ready;
    entry->second = {seen, call.timing.ready};
  }
}

JobGraph learned_graph(const std::vector<PlacedRank>& ranks) {
  std::vector<RecordedFile> files;
  std::size_t calls = 0;
  for (const auto [report, gpu] : ranks) {
    const Report& model =
        report->like && *report->like < std::ssize(ranks) ? *ranks[*report->like].report : *report;
    if (model.recording.calls.empty() || report->edition != ranks[0].report->edition)
      throw InputError("it has yet to report its iterations");
    if ((calls += model.recording.calls.size()) > JobGraph::kMostTasks)
      throw InputError("it has too many operations to be learned; set ECHELON_DESCRIPTION");
    Recording& recording =
        files.emplace_back(RecordedFile{fmt::format("rank {}", files.size()), 0, report->recording})
            .recording;
    recording.calls = model.recording.calls;
    assume_queued_buckets_were_ready(recording.calls);
    recording.process.origin_us = model.recording.process.origin_us;
  }
  Notes notes;
  return read_recordings(std::move(files), "its reports", notes).graph;
}

}  // namespace

Job job_from(const std::string& name, const JobReports& reports, const Topology& topology,
             const ScenarioOptions& options) {
  const std::vector<PlacedRank> ranks = placed_ranks(reports, topology);
  std::vector<GpuIndex> placement;
  placement.reserve(ranks.size());
  for (const PlacedRank& rank : ranks) placement.push_back(rank.gpu);
  const Report& first = *ranks[0].report;
  JobGraph graph = first.description.empty()
                       ? learned_graph(ranks)
                       : parse_job(first.description, "ECHELON_DESCRIPTION", first.recording.process.job,
                                   topology, placement, options);
  return {name, std::move(graph), std::move(placement)};
}

}  // namespace echelon::cluster
