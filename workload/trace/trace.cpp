#include "workload/trace/trace.h"

#include <array>

#include "workload/trace/packed_file.h"
#include "workload/trace/readers.h"

namespace echelon {

std::string name_of(TraceFormat format) {
  constexpr std::array kNames{"chakra", "kineto", "aicb", "coflow", "recording"};
  return kNames.at(static_cast<std::size_t>(format));
}

Trace read_trace(const std::filesystem::path& path, const TraceOptions& options) {
  Notes notes;
  const TraceFiles found = TraceFiles::at(path, notes);
  if (found.kind == FileKind::chakra || found.kind == FileKind::kineto)
    return read_rank_files(found, path, options, notes);
  if (found.kind == FileKind::recording) {
    std::vector<RecordedFile> files;
    for (const TraceFiles::File& file : found.files) {
      const std::string content = read_packed_file(file.path);
      files.push_back({file.path, content.size(), decode_recording(content, file.path)});
    }
    return read_recordings(std::move(files), path, notes);
  }
  const auto read = found.kind == FileKind::aicb_workload ? read_aicb_workload
                    : found.kind == FileKind::aicb_calls  ? read_aicb_calls
                                                          : read_coflow_benchmark;
  Trace trace = read(read_packed_file(found.files[0].path), found.files[0].path, options);
  for (const std::string& note : notes.sentences()) trace.summary.notes.push_back(note);
  return trace;
}

std::string job_name_for(const std::filesystem::path& trace) {
  const std::filesystem::path whole = std::filesystem::absolute(trace).lexically_normal();
  const std::string name = (whole.has_filename() ? whole : whole.parent_path()).filename();
  return name.empty() ? "trace" : name.substr(0, name.find('.', 1));
}

}  // namespace echelon
