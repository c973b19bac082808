#include "sim/diagnose/recorded_job.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "base/in_parallel.h"
#include "base/input_error.h"
#include "base/input_file.h"
#include "workload/trace/packed_file.h"
#include "workload/trace/recorded_iteration.h"
#include "workload/trace/recording_marks.h"
#include "workload/trace/trace_files.h"

namespace echelon::sim {
namespace {

using Call = Recording::Call;

/// About 2 GB.
constexpr std::size_t kMostCallsKept = 20'000'000;
/// One rank's calls may repeat several times in an iteration, so several ranks are asked for its length.
constexpr std::size_t kRanksAskedForTheLength = 16;

constexpr const char* kEarlierRuns = "Files from earlier runs, passed over";

struct ReadFile {
  Recording::Process process;
  RecordedRank rank;
  Seconds iteration{0};
  bool is_cut_short = false;
  Seconds lifetime{0};
};

Timing span_of(const std::vector<Call>& calls) {
  Timing whole{Timing::kNever, 0};
  for (const Call& call : calls) {
    if (call.timing.end < Timing::kNever)
      whole = {std::min(whole.ready, call.timing.first()), std::max(whole.end, call.timing.end)};
  }
  return whole;
}

void count(Call& call, RecordedRank& rank, std::map<Recording::Sequence, std::uint64_t>& seen) {
  const Recording::Sequence sequence = Recording::Sequence::of(call);
  std::uint64_t& next = seen[sequence];
  next = call.number.value_or(next) + 1;
  call.number = next - 1;
  rank.enqueued[sequence] = std::max(rank.enqueued[sequence], next);
}

ReadFile read_file(const std::filesystem::path& path, std::size_t most_calls, bool wants_the_length) {
  std::string content = read_packed_file(path);
  content.erase(content.find_last_not_of('\0') +
                1);  // A host that crashes leaves zeros for what it had not written.
  Recording recording = decode_recording(content, path);
  ReadFile file{recording.process, {}, {}, recording.is_cut_short};
  if (wants_the_length) {
    mark_iterations_by_their_pauses({&recording, 1});
    file.iteration = iteration_length(recording);
  }
  RecordedRank& rank = file.rank;
  rank.host = file.process.host_id.empty() ? file.process.host : file.process.host_id;
  for (const Recording::Communicator& communicator : recording.communicators)
    rank.communicators[communicator.id] = communicator;
  for (auto& [id, link] : recording.links) rank.links.push_back(std::move(link));
  rank.enqueued = std::move(recording.enqueued);
  std::ranges::merge(recording.calls, recording.local_calls, std::back_inserter(rank.calls), {},
                     &Call::enqueued, &Call::enqueued);
  if (recording.stall) {
    rank.stalled_for = Seconds{recording.stall->length};
    rank.last_calls = std::move(recording.stall->pending);
    rank.pending = rank.last_calls.size();
  }
  std::map<Recording::Sequence, std::uint64_t> seen;
  for (std::vector<Call>* calls : {&rank.calls, &rank.last_calls}) {
    for (Call& call : *calls) count(call, rank, seen);
  }
  const Timing whole = span_of(rank.calls);
  rank.running = Seconds{std::max(whole.end - whole.ready, 0.0)};
  file.lifetime = Seconds{whole.end} + rank.stalled_for;
  rank.calls_before = rank.calls.size() - std::min(rank.calls.size(), most_calls);
  rank.calls = {rank.calls.begin() + static_cast<std::ptrdiff_t>(rank.calls_before), rank.calls.end()};
  return file;
}

void add_the_tail(RecordedRank tail, RecordedRank& rank) {
  rank.communicators.merge(tail.communicators);
  rank.enqueued = std::move(tail.enqueued);
  rank.stalled_for = tail.stalled_for;
  rank.pending = tail.pending;
  rank.last_calls = std::move(tail.calls);
  std::ranges::move(tail.last_calls, std::back_inserter(rank.last_calls));
}

/// An earlier run may have had more ranks than the latest. Its files ended before the latest began, and share
/// no communicator with that.
void drop_earlier_runs(std::vector<ReadFile>& files, Notes& notes) {
  const std::uint64_t latest_us = std::ranges::max_element(files, {}, [](const ReadFile& file) {
                                    return file.process.origin_us;
                                  })->process.origin_us;
  std::set<std::uint64_t> hashes;
  std::set<std::uint64_t> origins;
  const auto is_current = [&](const ReadFile& file) {
    const Seconds before{static_cast<double>(latest_us - file.process.origin_us) / 1e6};
    return before <= file.lifetime || origins.contains(file.process.origin_us) ||
           std::ranges::any_of(file.rank.communicators,
                               [&](const auto& entry) { return hashes.contains(entry.second.hash); });
  };
  for (std::size_t known = SIZE_MAX; std::exchange(known, hashes.size()) != hashes.size();) {
    for (const ReadFile& file : files) {
      if (!is_current(file)) continue;
      origins.insert(file.process.origin_us);
      for (const auto& [id, communicator] : file.rank.communicators) hashes.insert(communicator.hash);
    }
  }
  notes.count(kEarlierRuns, std::erase_if(files, std::not_fn(is_current)));
}

/// `files` are in the order of their names.
RecordedJob job_of(std::vector<ReadFile> files, Notes& notes) {
  drop_earlier_runs(files, notes);
  RecordedJob job{files[0].process.job};
  if (!std::ranges::all_of(files, [](const ReadFile& file) { return file.process.rank.has_value(); })) {
    notes.say("The launcher gave no ranks, so the files are numbered by their names.");
    std::map<std::pair<std::string, std::uint64_t>, int> numbers;
    for (ReadFile& file : files)
      file.process.rank =
          numbers.try_emplace({file.process.host, file.process.origin_us}, numbers.size()).first->second;
  }
  std::ranges::stable_sort(files, {}, [](const ReadFile& file) {
    return std::tuple(file.process.rank, ~file.process.origin_us, file.process.is_tail);
  });
  std::uint64_t origin_us = 0;
  for (auto& [process, rank, iteration, is_cut_short, lifetime] : files) {
    const bool is_new = job.ranks.empty() || job.ranks.back().rank != process.rank;
    if (!is_new && (process.origin_us != origin_us || !process.is_tail)) {
      notes.count(kEarlierRuns);
      continue;
    }
    origin_us = process.origin_us;
    job.iteration = std::max(job.iteration, iteration);
    if (is_cut_short) notes.count("Files that end within a record, read up to it");
    if (rank.calls_before > 0) notes.say("The recordings are long, so only their later calls were compared.");
    if (is_new) job.ranks.emplace_back();
    if (process.is_tail) {
      notes.say(
          "Recordings have reached ECHELON_RECORD_MAX. What came after that is searched only for a hang.");
      job.ranks.back().host = rank.host;
      add_the_tail(std::move(rank), job.ranks.back());
    } else {
      job.ranks.back() = std::move(rank);
    }
    job.ranks.back().rank = process.rank.value_or(0);
  }
  for (std::size_t process = 0; process < job.ranks.size(); ++process) {
    for (const auto& [id, communicator] : job.ranks[process].communicators) {
      if (communicator.hash == 0) continue;
      RecordedJob::Group& group = job.groups[communicator.hash];
      group.size = std::max({group.size, communicator.ranks, communicator.rank + 1});
      group.members[communicator.rank] = {process, id};
    }
  }
  notes.count("Ranks below the highest that have no recording", job.ranks.back().rank + 1 - job.ranks.size());
  if (job.iteration == Seconds{0} && job.longest_stall() > Seconds{0})
    notes.say("A rank is waiting, but no iteration has repeated yet. So the job counts as stuck only after " +
              to_string(RecordedJob::kLongestPauseAtTheStart) + ".");
  return job;
}

}  // namespace

const Recording::Communicator* RecordedRank::communicator_of(const Recording::Call& call) const {
  const auto found = communicators.find(call.communicator);
  return found == communicators.end() || found->second.hash == 0 ? nullptr : &found->second;
}

Seconds RecordedJob::longest_stall() const {
  return std::ranges::max_element(ranks, {}, &RecordedRank::stalled_for)->stalled_for;
}

std::vector<RecordedJob> read_recorded_jobs(const std::filesystem::path& folder, Notes& notes) {
  std::vector<std::filesystem::path> paths;
  for (const std::filesystem::path& path : files_in(folder)) {
    if (path.extension() == ".tmp") continue;  // A tail that is being replaced.
    const bool is_a_recording = kind_of_content(read_packed_head(path)) == FileKind::recording;
    is_a_recording ? paths.push_back(path) : notes.count("Files that are no recordings, passed over");
  }
  if (paths.empty())
    throw InputError({folder},
                     "holds no recording; run the job with ECHELON_RECORD set to a folder, and give that");
  std::vector<ReadFile> files(paths.size());
  const std::size_t stride = paths.size() / kRanksAskedForTheLength | 1;
  constexpr std::size_t kMostAtOnce = 8;  // Each is whole in memory.
  in_parallel(paths.size(), kMostAtOnce, [&](std::size_t index) {
    files[index] = read_file(paths[index], kMostCallsKept / paths.size(), index % stride == 0);
  });
  std::map<std::string, std::vector<ReadFile>> by_job;
  for (ReadFile& file : files) by_job[file.process.job].push_back(std::move(file));
  std::vector<RecordedJob> jobs;
  jobs.reserve(by_job.size());
  for (auto& [name, own] : by_job) jobs.push_back(job_of(std::move(own), notes));
  return jobs;
}

}  // namespace echelon::sim
