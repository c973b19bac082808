#include <fmt/core.h>

#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/trace/readers.h"
#include "workload/trace/recorded_iteration.h"
#include "workload/trace/recording_marks.h"
#include "workload/trace/recording_program.h"
#include "workload/trace/stitch.h"

namespace echelon {
namespace {

/// By hash: each member's rank in the job, by its rank in the communicator.
using Memberships = std::map<std::uint64_t, std::map<int, int>>;

/// A restarted job leaves several files for a rank. Without ranks, files are numbered by their names.
void put_in_order(std::vector<RecordedFile>& files, const std::string& name, Notes& notes) {
  if (std::any_of(files.begin(), files.end(),
                  [](const RecordedFile& file) { return !file.recording.process.rank; }))
    return notes.say("The launcher gave no ranks, so the files are numbered by their names.");
  std::stable_sort(files.begin(), files.end(), [](const RecordedFile& a, const RecordedFile& b) {
    return std::tie(a.recording.process.rank, b.recording.process.origin_us) <
           std::tie(b.recording.process.rank, a.recording.process.origin_us);
  });
  const auto older =
      std::unique(files.begin(), files.end(), [](const RecordedFile& a, const RecordedFile& b) {
        return a.recording.process.rank == b.recording.process.rank;
      });
  notes.count("Files from a rank's earlier runs, passed over", files.end() - older);
  files.erase(older, files.end());
  for (int rank = 0; rank < std::ssize(files); ++rank) {
    if (files[rank].recording.process.rank != rank)
      throw InputError(
          {name}, fmt::format("has no recording of rank {}; gather every rank's file in one folder", rank));
  }
}

/// A send is over for its sender once its bytes are in a buffer, but the next one waits until they arrive.
void end_sends_on_arrival(std::span<const Recording> recordings, RecordedIteration& iteration) {
  struct Channel {
    std::vector<Timing*> sends;
    std::vector<Timing*> receives;
  };
  std::map<std::tuple<std::uint64_t, int, int>, Channel> channels;  // By hash, sender and receiver.
  for (std::size_t rank = 0; rank < recordings.size(); ++rank) {
    std::map<CommunicatorId, Recording::Communicator> communicators;
    for (const Recording::Communicator& communicator : recordings[rank].communicators)
      communicators[communicator.id] = communicator;
    for (Recording::Call& call : iteration.calls[rank]) {
      const Recording::Communicator& own = communicators[call.communicator];
      if (call.operation == Operation::send)
        channels[{own.hash, own.rank, call.peer}].sends.push_back(&call.timing);
      if (call.operation == Operation::receive)
        channels[{own.hash, call.peer, own.rank}].receives.push_back(&call.timing);
    }
  }
  for (const auto& [name, channel] : channels) {
    const auto& [sends, receives] = channel;
    if (sends.size() != receives.size()) continue;
    for (std::size_t at = 0; at < sends.size(); ++at) {
      if (receives[at]->end < Timing::kNever) sends[at]->end = std::max(sends[at]->end, receives[at]->end);
    }
  }
}

RankProgram program_of(const Recording& recording, std::vector<Recording::Call>& calls,
                       const Memberships& memberships, RankProgram program) {
  std::map<CommunicatorId, std::uint32_t> groups;
  std::vector<const Recording::Communicator*> communicators;
  for (const Recording::Communicator& communicator : recording.communicators) {
    const std::map<int, int>& members = memberships.at(communicator.hash);
    if (const int size = std::max(communicator.ranks, members.rbegin()->first + 1);
        std::ssize(members) < size) {
      throw InputError(
          {program.file},
          fmt::format(
              "has a communicator of {}, of which {} recorded; gather every rank's file, from one run",
              counted(size, "rank"), members.size()));
    }
    groups[communicator.id] = program.groups.size();
    communicators.push_back(&communicator);
    Group& group = program.groups.emplace_back(Group{fmt::format("{:08x}", communicator.hash >> 32)});
    for (const auto& [place, rank] : members) group.ranks.push_back(rank);
  }
  const auto group_of = [&](const Recording::Call& call) {
    const auto found = groups.find(call.communicator);
    if (found == groups.end() || call.peer >= std::ssize(program.groups[found->second].ranks))
      throw InputError(
          {program.file},
          "has a call with an unknown communicator or peer; gather every rank's file, from one run");
    return found->second;
  };
  std::erase_if(
      calls, [&](const Recording::Call& call) { return call.peer == communicators[group_of(call)]->rank; });
  for (const Recording::Call& call : calls) {
    const std::uint32_t group = group_of(call);
    const std::vector<int>& ranks = program.groups[group].ranks;
    const bool is_timed = call.timing.ready < Timing::kNever && call.timing.end < Timing::kNever;
    program.calls.push_back(
        {.kind =
             call.operation == Operation::receive ? CallKind::recv : call_kind_in(name_of(call.operation)),
         .size = call.size.count * (call.operation == Operation::reducescatter ? ranks.size() : 1),
         .group = group,
         .peer = call.peer >= 0 ? ranks[call.peer] : -1,
         .tag = static_cast<std::int64_t>(communicators[group]->hash),
         .recorded = is_timed ? std::max(call.timing.end - call.timing.ready, 0.0) : 0});
  }
  add_recorded_nodes(calls, program);
  return program;
}

/// A stretch in which a rank always had something to send.
struct BusyPeriod {
  Timing timing;
  double bytes = 0;
  bool has_a_collective = false;
};

std::vector<BusyPeriod> busy_periods_of(const std::vector<Recording::Call>& recorded) {
  std::vector<BusyPeriod> calls;
  for (const Recording::Call& call : recorded) {
    if (call.sent.count > 0 && call.timing.ready < call.timing.end && call.timing.end < Timing::kNever)
      calls.push_back({call.timing, static_cast<double>(call.sent.count), call.peer < 0});
  }
  std::ranges::sort(calls, {}, [](const BusyPeriod& call) { return call.timing.ready; });
  std::vector<BusyPeriod> periods;
  for (const BusyPeriod& call : calls) {
    if (periods.empty() || call.timing.ready >= periods.back().timing.end) periods.push_back({call.timing});
    BusyPeriod& period = periods.back();
    period.timing.end = std::max(period.timing.end, call.timing.end);
    period.bytes += call.bytes;
    period.has_a_collective = period.has_a_collective || call.has_a_collective;
  }
  return periods;
}

/// A rank that comes late finds its peers' bytes waiting, and ends before its own have arrived.
void end_collectives_together(std::span<const Recording> recordings, RecordedIteration& iteration) {
  std::map<std::pair<std::uint64_t, int>, std::vector<Timing*>> collectives;  // By hash and number.
  for (std::size_t rank = 0; rank < recordings.size(); ++rank) {
    std::map<CommunicatorId, std::pair<std::uint64_t, int>> next;
    for (const Recording::Communicator& communicator : recordings[rank].communicators)
      next[communicator.id] = {communicator.hash, 0};
    for (Recording::Call& call : iteration.calls[rank]) {
      if (call.peer >= 0) continue;
      if (call.timing.end < Timing::kNever) collectives[next[call.communicator]].push_back(&call.timing);
      ++next[call.communicator].second;
    }
  }
  for (const auto& [name, timings] : collectives) {
    const double end = std::ranges::max(timings, {}, &Timing::end)->end;
    for (Timing* timing : timings) timing->end = end;
  }
}

/// Calls that overlap share a link, so they count together. A send may wait for its receiver, so collectives
/// show the rate better.
std::optional<BitRate> best_rate_in(std::span<const Recording> recordings, RecordedIteration iteration) {
  constexpr double kLeastBytes = 1e6;
  end_collectives_together(recordings, iteration);
  std::array<std::vector<double>, 2> rates;
  for (const std::vector<Recording::Call>& calls : iteration.calls) {
    for (const auto& [timing, bytes, has_a_collective] : busy_periods_of(calls)) {
      if (bytes >= kLeastBytes)
        rates.at(has_a_collective ? 0 : 1).push_back(8 * bytes / (timing.end - timing.ready));
    }
  }
  std::vector<double>& chosen = rates[0].empty() ? rates[1] : rates[0];
  if (chosen.empty()) return std::nullopt;
  std::sort(chosen.begin(), chosen.end());
  return BitRate{chosen[chosen.size() * 9 / 10]};
}

}  // namespace

Trace read_recordings(std::vector<RecordedFile> files, const std::string& name, Notes& notes) {
  std::erase_if(files, [](const RecordedFile& file) { return file.recording.process.is_tail; });
  if (files.empty())
    throw InputError({name}, "has only a recording's tail; gather every rank's file in one folder");
  put_in_order(files, name, notes);
  TraceSummary summary{.format = TraceFormat::recording, .job = files[0].recording.process.job};
  std::vector<Recording> recordings;
  Memberships memberships;
  for (RecordedFile& file : files) {
    for (const Recording::Communicator& communicator : file.recording.communicators)
      memberships[communicator.hash][communicator.rank] = static_cast<int>(recordings.size());
    if (file.recording.is_cut_short) notes.count("Files that end within a record, read up to it");
    if (file.recording.process.is_ordered)
      notes.say("Ordering was on. The replay of fair sharing is more exact with ECHELON_POLICY=fair.");
    summary.bytes += file.bytes;
    summary.records += file.recording.calls.size();
    recordings.push_back(std::move(file.recording));
  }
  mark_iterations_by_their_pauses(recordings);
  RecordedIteration iteration = typical_iteration(recordings, notes);
  notes.say(
      fmt::format("It took {}. Computation, and what it waits for, are inferred from when data was ready.",
                  to_string(iteration.length)));
  end_sends_on_arrival(recordings, iteration);
  summary.link_rate = best_rate_in(recordings, iteration);
  std::vector<RankProgram> programs;
  programs.reserve(files.size());
  for (int rank = 0; rank < std::ssize(files); ++rank)
    programs.push_back(program_of(recordings[rank], iteration.calls[rank], memberships,
                                  {.file = files[rank].name, .rank = rank, .recorded = true}));
  return stitch(programs, static_cast<int>(files.size()), name, std::move(summary), notes);
}

}  // namespace echelon
