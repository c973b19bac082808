#include <fmt/core.h>

#include <algorithm>

#include "base/in_parallel.h"
#include "base/input_error.h"
#include "base/text.h"
#include "workload/trace/chakra_program.h"
#include "workload/trace/job_size.h"
#include "workload/trace/kineto_program.h"
#include "workload/trace/packed_file.h"
#include "workload/trace/readers.h"
#include "workload/trace/stitch.h"
#include "workload/trace/trace_files.h"

namespace echelon {
namespace {

constexpr std::size_t kMostFilesAtOnce = 4;

/// What is kept of one rank's file.
struct RankFile {
  RankProgram program;
  Notes notes;
  std::uint64_t bytes = 0;
  std::uint64_t records = 0;
  std::optional<int> world_size;
  std::string gpu;
  std::string silence;  ///< Why a profile has no calls.
  std::exception_ptr failure;
};

void read_chakra(const ChakraContext& context, RankFile& file) {
  const std::string content = read_packed_file(context.file);
  const ChakraFile trace = decode_chakra(content, context.file);
  file.bytes = content.size();
  file.records = trace.nodes.size();
  file.program = chakra_program(trace, context, file.notes);
}

void read_kineto(const TraceFiles::File& found, int place, RankFile& file) {
  std::string content = read_packed_file(found.path);
  file.bytes = content.size();
  const KinetoFile trace = parse_kineto(std::move(content), found.path);
  file.records = trace.event_count;
  file.gpu = trace.gpu;
  if (trace.repaired)
    file.notes.count("Files that leave a group's description empty, which is not JSON, repaired");
  // Names also hold process ids and times.
  const bool name_tells =
      found.rank && lowercase(found.path.filename().string()).find("rank") != std::string::npos;
  if (!trace.rank) file.notes.count("Files with no rank in them, numbered by their names");
  file.program =
      kineto_program(trace, trace.rank.value_or(name_tells ? *found.rank : place), found.path, file.notes);
  file.world_size = trace.world_size;
  if (!file.program.calls.empty()) return;
  const auto kernels = std::count_if(trace.device_work.begin(), trace.device_work.end(),
                                     [](const KinetoEvent& work) { return work.is_kernel; });
  file.silence = fmt::format("it has {} and {}, none of them NCCL's", counted(trace.event_count, "event"),
                             counted(kernels, "GPU kernel"));
}

/// The formats with a file for each rank.
class RankFiles {
 public:
  RankFiles(std::string name, Notes& notes) : name_(std::move(name)), notes_(notes) {}

  void read(const TraceFiles& found, const TraceOptions& options) {
    summary_.format = found.kind == FileKind::chakra ? TraceFormat::chakra : TraceFormat::kineto;
    const GroupTable groups =
        found.groups ? read_group_file(read_packed_file(*found.groups), *found.groups) : GroupTable{};
    if (found.highest_sibling > 0) include({found.highest_sibling});
    for (const auto& [name, ranks] : groups) include(ranks);
    std::vector<RankFile> files(found.files.size());
    // Files are begun in order, so the first one at fault is always read.
    std::atomic<std::size_t> at_fault = files.size();
    in_parallel(files.size(), kMostFilesAtOnce, [&](std::size_t index) {
      if (index > at_fault) return;
      const TraceFiles::File& one = found.files[index];
      try {
        found.kind == FileKind::chakra
            ? read_chakra({one.path, one.rank.value_or(0), groups, options.dimensions}, files[index])
            : read_kineto(one, static_cast<int>(index), files[index]);
      } catch (...) {
        files[index].failure = std::current_exception();
        at_fault = index;
      }
    });
    for (RankFile& file : files) add(std::move(file));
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
    size_.may_be_whole = size_.least > 1 && (listed_ || std::ssize(programs_) == size_.least);
    if (!size_.may_be_whole && !size_.stated && !options.ranks) assume_stages();
    const int ranks = size_.choose(options, name_, notes_);
    return stitch(programs_, ranks, name_, std::move(summary_), notes_);
  }

 private:
  /// Ranks 0, N, 2N and so on are taken to be the first of equal pipeline stages.
  void assume_stages() {
    const int stride = programs_.size() > 1 ? programs_[1].rank : 0;
    const auto count = static_cast<int>(programs_.size());
    for (int stage = 0; stage < count; ++stage) {
      if (stride == 0 || programs_[stage].rank != std::int64_t{stage} * stride) return;
    }
    size_.stated = count * stride;
    notes_.say(fmt::format("The files are {} ranks apart, so {} ranks are assumed (--ranks).", stride,
                           *size_.stated));
  }

  void include(const std::vector<int>& ranks) {
    listed_ = listed_ || !ranks.empty();
    for (const int rank : ranks) size_.least = std::max(size_.least, rank + 1);
  }

  void add(RankFile file) {
    if (file.failure) std::rethrow_exception(file.failure);
    notes_.add(file.notes);
    summary_.bytes += file.bytes;
    summary_.records += file.records;
    if (!file.gpu.empty()) summary_.gpu = file.gpu;
    if (!file.silence.empty()) {
      silence_ = file.silence;
      return notes_.count("Files with no NCCL kernel, passed over");
    }
    if (file.world_size && size_.stated && file.world_size != size_.stated) {
      throw InputError(
          {file.program.file},
          fmt::format("is of a job with {}, and {} of one with {}; keep each run in its own folder",
                      counted(*file.world_size, "rank"), quote(programs_[0].file), *size_.stated));
    }
    if (file.world_size) size_.stated = file.world_size;
    size_.least = std::max(size_.least, file.program.rank + 1);
    for (const Group& group : file.program.groups) include(group.ranks);
    programs_.push_back(std::move(file.program));
  }

  std::string name_;
  Notes& notes_;
  TraceSummary summary_;
  JobSize size_;
  bool listed_ = false;  // A group, or other files, name ranks.
  std::vector<RankProgram> programs_;
  std::string silence_;
};

}  // namespace

Trace read_rank_files(const TraceFiles& found, const std::string& name, const TraceOptions& options,
                      Notes& notes) {
  RankFiles files(name, notes);
  files.read(found, options);
  return std::move(files).finish(options);
}

}  // namespace echelon
