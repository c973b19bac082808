#pragma once

// Each reader throws InputError.

#include "scheduler/learn/recording.h"
#include "workload/trace/trace.h"
#include "workload/trace/trace_files.h"

namespace echelon {

/// Chakra's and Kineto's, which have a file for each rank. `name` stands for them all.
Trace read_rank_files(const TraceFiles& found, const std::string& name, const TraceOptions& options,
                      Notes& notes);

struct RecordedFile {
  std::string name;
  std::uint64_t bytes;
  Recording recording;
};

/// The plugin's own, of which there is at least one.
Trace read_recordings(std::vector<RecordedFile> files, const std::string& name, Notes& notes);

Trace read_aicb_workload(std::string_view text, const std::string& file, const TraceOptions& options);

/// AICB's list of calls, in CSV.
bool is_aicb_calls(std::string_view text);
Trace read_aicb_calls(std::string_view text, const std::string& file, const TraceOptions& options);

bool is_coflow_benchmark(std::string_view text);
Trace read_coflow_benchmark(std::string_view text, const std::string& file, const TraceOptions& options);

}  // namespace echelon
