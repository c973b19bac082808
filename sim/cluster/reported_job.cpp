#include "sim/cluster/reported_job.h"

#include <fmt/core.h>

#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"
#include "sim/trace/readers.h"

namespace echelon::sim {
namespace {

struct PlacedRank {
  const Report* report;
  GpuIndex gpu;
};

std::vector<PlacedRank> placed_ranks(const JobReports& reports, const Topology& topology) {
  std::map<int, PlacedRank> found;
  for (const auto& [name, own] : reports) {
    const Host* host = topology.find_host(name);
    if (host == nullptr) host = topology.find_host(name.substr(0, name.find('.')));
    if (host == nullptr)
      throw InputError(
          fmt::format("the topology has no host {}; give that agent its name with --host", quote(name)));
    for (std::size_t index = 0; index < own.size(); ++index) {
      const int rank = *own[index].recording.process.rank;
      const GpuIndex gpu = host->first_gpu + own[index].gpu.value_or(index) % host->shape.gpus;
      if (!found.try_emplace(rank, PlacedRank{&own[index], gpu}).second)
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
  constexpr double kQueued = 0.05;                               // Of the time that the one before took.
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

}  // namespace echelon::sim
