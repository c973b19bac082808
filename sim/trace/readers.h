#pragma once

// The formats that describe a whole job in one file. Each reader throws InputError.

#include "sim/trace/trace.h"

namespace echelon::sim {

Trace read_aicb_workload(std::string_view text, const std::string& file, const TraceOptions& options);

/// AICB's list of calls, in CSV.
bool is_aicb_calls(std::string_view text);
Trace read_aicb_calls(std::string_view text, const std::string& file, const TraceOptions& options);

bool is_coflow_benchmark(std::string_view text);
Trace read_coflow_benchmark(std::string_view text, const std::string& file, const TraceOptions& options);

}  // namespace echelon::sim
