#include <fmt/core.h>

#include "base/output_file.h"
#include "cli/commands.h"
#include "cli/scenario_input.h"
#include "sim/report/diagnosis_report.h"

namespace echelon::cli {

int run_diagnose(const DiagnoseOptions& options) {
  const FilesRead inputs;
  Notes notes;
  sim::DiagnosisReport report{options.folder};
  for (const sim::RecordedJob& job : sim::read_recorded_jobs(options.folder, notes))
    report.jobs.push_back(sim::diagnose(job));
  report.notes = notes.sentences();
  if (!options.html.empty()) {
    refuse_to_overwrite(inputs, options.html);
    write_output_file(options.html, report.page());
  }
  fmt::print("{}", options.json ? sim::to_line(report.json()) : report.text());
  return 0;
}

}  // namespace echelon::cli
