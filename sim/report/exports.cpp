#include "sim/report/exports.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "sim/compare/history.h"
#include "sim/report/congestion.h"

namespace echelon::sim {
namespace {

constexpr int kFormatVersion = 1;
constexpr std::size_t kMostBytes = 500'000'000;  // For all the runs together.

/// Calls `write(history, span)` for what each run did, until that run has had its share of the bytes.
template <typename Begin, typename Writer>
void for_each_span(const Comparison& comparison, Export& output, Begin begin_run, Writer write) {
  for (const PolicyRun& run : comparison.runs) {
    const History history = history_of(comparison, run, run.outcome.end);
    const std::size_t most = output.content.size() + kMostBytes / comparison.runs.size();
    const auto stop_at = [&](double time) {
      output.stops_at = std::min(output.stops_at.value_or(Seconds::max()), Seconds{time});
    };
    if (history.is_partial()) stop_at(history.recorded.until);
    begin_run(history);
    for (const TaskSpan& span : history.recorded.spans) {
      const JobModel& job = run.model->jobs()[span.job];
      if (output.content.size() > most) {
        stop_at(span.start);
        break;
      }
      if (!job.steps[span.task].idle) write(run, job, span);
    }
  }
}

/// Spreadsheets run a cell that starts like a formula, even in quotes.
std::string cell_for(std::string_view text) {
  std::string cell = printable(text);
  if (cell.find_first_of("=+-@") == 0) cell.insert(0, "'");
  if (cell.find_first_of("\",") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

/// Slices on one track must not overlap, so a rank has as many as it needs.
class Tracks {
 public:
  explicit Tracks(std::string& output) : output_(output) {}

  int track_for(int process, int rank, bool transfers, double start, double end) {
    auto& own = tracks_[{process, rank, transfers}];
    auto free =
        std::find_if(own.begin(), own.end(), [&](const Track& track) { return track.busy_until <= start; });
    if (free == own.end()) {
      const std::string name = fmt::format("rank {} {}", rank, transfers ? "transfers" : "compute");
      const auto describe = [&](const char* what, Json arguments) {
        output_ += "," + to_line({{"ph", "M"},
                                  {"name", what},
                                  {"pid", process},
                                  {"tid", count_ + 1},
                                  {"args", std::move(arguments)}});
      };
      describe("thread_name", {{"name", name}});
      describe("thread_sort_index", {{"sort_index", 2 * rank + (transfers ? 1 : 0)}});
      free = own.insert(free, {++count_});
    }
    free->busy_until = end;
    return free->id;
  }

 private:
  struct Track {
    int id;
    double busy_until = 0;
  };

  std::string& output_;
  std::map<std::tuple<int, int, bool>, std::vector<Track>> tracks_;
  int count_ = 0;
};

}  // namespace

Export comparison_as_csv(const Comparison& comparison) {
  Export csv{
      "policy,job,iteration,task,kind,rank,peer,ranks,bytes,communicator,flow,start_s,end_s,ideal_end_s,"
      "version\n"};
  for_each_span(
      comparison, csv, [](const History&) {},
      [&](const PolicyRun& run, const JobModel& job, const TaskSpan& span) {
        const JobGraph& graph = job.graph();
        const Task& task = graph[span.task];
        const auto time = [&](double seconds) { return span.ended() ? fmt::format("{:.12g}", seconds) : ""; };
        const std::string transfer =
            !task.transfer
                ? ",,"
                : fmt::format("{},{},{}", task.transfer->size.count,
                              cell_for(graph.communicators()[graph.communicator_of(span.task)].name),
                              cell_for(job.flows().of(span.task).name));
        csv.content += fmt::format("{},{},{},{},{},{},{},{},{},{:.12g},{},{},{}\n", name_of(run.policy),
                                   cell_for(job.job->name), span.iteration, cell_for(task.id),
                                   task.transfer ? name_of(task.transfer->kind) : "compute", task.ranks[0],
                                   task.is_send() ? std::to_string(task.ranks[1]) : "",
                                   task.ranks.size() * graph.lanes(), transfer, span.start, time(span.end),
                                   task.transfer ? time(span.ideal_end) : "", kFormatVersion);
      });
  return csv;
}

Export comparison_as_perfetto(const Comparison& comparison) {
  Export trace{fmt::format(R"({{"otherData":{{"format":"echelon-timeline","version":{}}},"traceEvents":[)",
                           kFormatVersion)};
  std::string& output = trace.content;
  Tracks tracks(output);
  int first_process = 0;  // Of the current run: its links, and then its jobs.
  int processes = 1;
  const auto add_process = [&](const std::string& name) {
    output +=
        (processes > 1 ? "," : "") +
        to_line({{"ph", "M"}, {"name", "process_name"}, {"pid", processes}, {"args", {{"name", name}}}});
    ++processes;
  };
  // Whole nanoseconds, so that a slice that follows another cannot overlap it once they are read.
  const auto microseconds = [](double seconds) { return std::round(seconds * 1e9) / 1e3; };
  const auto begin_run = [&](const History& history) {
    first_process = processes;
    add_process(name_of(history.run->policy) + ": link load, %");
    for (const JobModel& job : history.run->model->jobs())
      add_process(name_of(history.run->policy) + ": " + job.job->name);
    const auto add_counter = [&](int process, const std::string& name, const std::string& unit,
                                 const Json& values) {
      double sample = 0;
      for (const Json& value : values) {
        output += "," + to_line({{"ph", "C"},
                                 {"name", name},
                                 {"pid", process},
                                 {"ts", microseconds(sample++ * history.recorded.interval)},
                                 {"args", {{unit, value}}}});
      }
    };
    for (std::size_t link = 0; link < history.link_names.size(); ++link) {
      std::vector<double> loads = history.link_loads[link];
      for (double& load : loads) load = std::round(100 * load);
      add_counter(first_process, history.link_names[link], "load", loads);
    }
    if (!history.congested_names.empty()) add_process(name_of(history.run->policy) + ": congestion");
    for (const Json& link : congestion_over_time(history)) {
      for (const auto& [measure, values] : link.items()) {
        if (values.is_array()) add_counter(processes - 1, link["name"], measure, values);
      }
    }
  };
  for_each_span(comparison, trace, begin_run,
                [&](const PolicyRun& run, const JobModel& job, const TaskSpan& span) {
                  const Task& task = job.graph()[span.task];
                  const int process = first_process + 1 + static_cast<int>(span.job);
                  const double start = microseconds(span.start);
                  const double end = microseconds(std::min(span.end, run.outcome.end.count()));
                  Json event = {{"ph", "X"},
                                {"name", task.id},
                                {"cat", task.transfer ? name_of(task.transfer->kind) : "compute"},
                                {"pid", process},
                                {"ts", start},
                                {"dur", microseconds((end - start) * 1e-6)},
                                {"args", {{"iteration", span.iteration}}}};
                  if (task.transfer) event["args"]["bytes"] = task.transfer->size.count;
                  if (task.transfer && span.ended())
                    event["args"]["tardiness_us"] = microseconds(span.end - span.ideal_end);
                  for (const int rank : task.ranks) {
                    event["tid"] = tracks.track_for(process, rank, task.transfer.has_value(), start, end);
                    output += "," + to_line(event);
                  }
                });
  output += "]}\n";
  return trace;
}

}  // namespace echelon::sim
