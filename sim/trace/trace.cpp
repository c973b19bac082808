#include "sim/trace/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"
#include "sim/trace/chakra_program.h"
#include "sim/trace/job_size.h"
#include "sim/trace/kineto_program.h"
#include "sim/trace/packed_file.h"
#include "sim/trace/readers.h"
#include "sim/trace/stitch.h"
#include "sim/trace/trace_files.h"

namespace echelon::sim {
namespace {

/// The formats with a file for each rank. One file is in memory at a time.
class RankFiles {
 public:
  RankFiles(std::string name, Notes& notes) : name_(std::move(name)), notes_(notes) {}

  void read_chakra(const TraceFiles& found, const TraceOptions& options) {
    summary_.format = TraceFormat::chakra;
    const GroupTable groups =
        found.groups ? read_group_file(read_packed_file(*found.groups), *found.groups) : GroupTable{};
    size_.least = found.highest_sibling + 1;
    for (const auto& [name, ranks] : groups) include(ranks);
    for (const auto& [path, rank] : found.files) {
      const std::string content = read_packed_file(path);
      const ChakraFile trace = decode_chakra(content, path);
      summary_.bytes += content.size();
      summary_.records += trace.nodes.size();
      add(chakra_program(trace, {path, rank.value_or(0), groups, options.dimensions}, notes_));
    }
  }

  void read_kineto(const TraceFiles& found) {
    summary_.format = TraceFormat::kineto;
    for (const auto& [path, named_rank] : found.files) {
      std::string content = read_packed_file(path);
      summary_.bytes += content.size();
      const KinetoFile trace = parse_kineto(std::move(content), path);
      summary_.records += trace.event_count;
      if (!trace.gpu.empty()) summary_.gpu = trace.gpu;
      // Names also hold process ids and times.
      const bool name_tells =
          named_rank && lowercase(path.filename().string()).find("rank") != std::string::npos;
      if (!trace.rank) notes_.count("Files with no rank in them, numbered by their names");
      RankProgram program = kineto_program(
          trace, trace.rank.value_or(name_tells ? *named_rank : static_cast<int>(programs_.size())), path,
          notes_);
      if (program.calls.empty()) {
        silence_ = fmt::format("it has {} and {}, none of them NCCL's", counted(trace.event_count, "event"),
                               counted(std::count_if(trace.device_work.begin(), trace.device_work.end(),
                                                     [](const KinetoEvent& work) { return work.is_kernel; }),
                                       "GPU kernel"));
        notes_.count("Files with no NCCL kernel, passed over");
        continue;
      }
      if (trace.world_size && size_.stated && trace.world_size != size_.stated) {
        throw InputError(
            {path}, fmt::format("is of a job with {}, and {} of one with {}; keep each run in its own folder",
                                counted(*trace.world_size, "rank"), quote(programs_[0].file), *size_.stated));
      }
      if (trace.world_size) size_.stated = trace.world_size;
      add(std::move(program));
    }
  }

  Trace finish(const TraceOptions& options) && {
    if (std::all_of(programs_.begin(), programs_.end(),
                    [](const RankProgram& program) { return program.calls.empty(); }))
      throw InputError({name_}, "has no communication in it" + (silence_.empty() ? "" : ": " + silence_));
    std::stable_sort(programs_.begin(), programs_.end(), [](const RankProgram& a, const RankProgram& b) {
      return std::tie(a.rank, a.origin) < std::tie(b.rank, b.origin);
    });
    const auto repeats =
        std::unique(programs_.begin(), programs_.end(),
                    [](const RankProgram& a, const RankProgram& b) { return a.rank == b.rank; });
    notes_.count("Later files of a rank that already has one, passed over", programs_.end() - repeats);
    programs_.erase(repeats, programs_.end());
    size_.may_be_whole = size_.least > 1;
    const int ranks = size_.choose(options, name_, notes_);
    return stitch(programs_, ranks, name_, std::move(summary_), notes_);
  }

 private:
  void include(const std::vector<int>& ranks) {
    for (const int rank : ranks) size_.least = std::max(size_.least, rank + 1);
  }

  void add(RankProgram program) {
    include({program.rank});
    for (const Group& group : program.groups) include(group.ranks);
    programs_.push_back(std::move(program));
  }

  std::string name_;
  Notes& notes_;
  TraceSummary summary_;
  JobSize size_;
  std::vector<RankProgram> programs_;
  std::string silence_;  // Why a file had no calls.
};

}  // namespace

std::string name_of(TraceFormat format) {
  constexpr std::array kNames{"chakra", "kineto", "aicb", "coflow"};
  return kNames.at(static_cast<std::size_t>(format));
}

Trace read_trace(const std::filesystem::path& path, const TraceOptions& options) {
  Notes notes;
  const TraceFiles found = TraceFiles::at(path, notes);
  if (found.kind == FileKind::chakra || found.kind == FileKind::kineto) {
    RankFiles files(path, notes);
    found.kind == FileKind::chakra ? files.read_chakra(found, options) : files.read_kineto(found);
    return std::move(files).finish(options);
  }
  const auto read = found.kind == FileKind::aicb_workload ? read_aicb_workload
                    : found.kind == FileKind::aicb_calls  ? read_aicb_calls
                                                          : read_coflow_benchmark;
  Trace trace = read(read_packed_file(found.files[0].path), found.files[0].path, options);
  for (const std::string& note : notes.sentences()) trace.summary.notes.push_back(note);
  return trace;
}

}  // namespace echelon::sim
