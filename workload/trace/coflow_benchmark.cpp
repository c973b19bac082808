#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/text_lines.h"
#include "workload/trace/job_size.h"
#include "workload/trace/readers.h"

namespace echelon {
namespace {

constexpr double kMegabyte = 1 << 20;  // As in CoflowSim.
constexpr double kMostMegabytes = 1e9;
constexpr double kLatestArrival = 1e9;  // Milliseconds.

class CoflowReader {
 public:
  CoflowReader(TextLines& lines, int ports, TraceSummary& summary)
      : lines_(lines), ports_(ports), summary_(summary) {}

  /// A wait for its arrival, its flows, and a task that ends with the last of them.
  void read_coflow() {
    word_ = 0;
    const std::string name = "coflow " + std::string(lines_.words()[next("an id")]);
    const Seconds arrival{1e-3 * lines_.number(next("an arrival time"), "the arrival in ms", kLatestArrival)};
    std::vector<int> mappers;
    for (int left = count("mappers"); left > 0; --left)
      mappers.push_back(lines_.integer(next("a mapper"), "a port", 0, ports_ - 1));
    const int reducers = count("reducers");
    if (tasks.size() + mappers.size() * reducers + 2 > JobGraph::kMostTasks)
      lines_.fail(fmt::format("the coflows are above the limit of {} flows", JobGraph::kMostTasks));

    const auto first = static_cast<TaskIndex>(tasks.size());
    tasks.push_back(
        {.id = name, .ranks = {mappers[0]}, .compute = arrival, .line = lines_.where().line, .idle = true});
    Task end = tasks.back();
    end.compute = {};
    end.after = {first};
    for (int reducer = 0; reducer < reducers; ++reducer) {
      const auto [port, bytes] = read_reducer();
      for (std::size_t index = 0; index < mappers.size(); ++index) {
        const Bytes share{bytes / mappers.size() + (index < bytes % mappers.size() ? 1 : 0)};
        summary_.operations["send"].add(share.count);
        if (mappers[index] == port) {
          ++local_flows;
          continue;
        }
        end.after.push_back(tasks.size());
        tasks.push_back({fmt::format("{} {}->{}", name, mappers[index], port),
                         {mappers[index], port},
                         {},
                         Transfer{TransferKind::send, share, "", name},
                         {first},
                         end.line});
      }
    }
    if (word_ < lines_.words().size())
      lines_.fail(fmt::format("has more than its {}", counted(reducers, "reducer")));
    summary_.intervals.push_back({name, mappers[0], first, static_cast<TaskIndex>(tasks.size())});
    tasks.push_back(std::move(end));
  }

  std::vector<Task> tasks;
  std::size_t local_flows = 0;

 private:
  std::size_t next(const std::string& what) {
    if (word_ == lines_.words().size()) lines_.fail("ends where it needs " + what);
    return word_++;
  }

  int count(const std::string& what) {
    return lines_.integer(next("the number of " + what), "the number of " + what, 1, kMostRanks);
  }

  std::pair<int, std::uint64_t> read_reducer() {
    const std::string_view word = lines_.words()[next("a reducer")];
    const std::size_t colon = word.find(':');
    const auto port = parse_integer(word.substr(0, colon));
    const double megabytes =
        colon == std::string_view::npos ? -1 : parse_number(word.substr(colon + 1)).value_or(-1);
    if (!port || *port < 0 || *port >= ports_ || megabytes < 0 || megabytes > kMostMegabytes)
      lines_.fail(fmt::format("a reducer is PORT:MEGABYTES with a port from 0 to {}, not {}", ports_ - 1,
                              quote(word)));
    return {*port, std::llround(megabytes * kMegabyte)};
  }

  TextLines& lines_;
  int ports_;
  TraceSummary& summary_;
  std::size_t word_ = 0;
};

}  // namespace

bool is_coflow_benchmark(std::string_view text) {
  TextLines lines(text, "");
  return lines.next() && lines.words().size() == 2 && parse_integer(lines.words()[0]) &&
         parse_integer(lines.words()[1]);
}

Trace read_coflow_benchmark(std::string_view text, const std::string& file, const TraceOptions& options) {
  TextLines lines(text, file);
  if (!lines.next() || lines.words().size() != 2) lines.fail("needs the numbers of ports and of coflows");
  Notes notes;
  const int ports =
      JobSize{lines.integer(0, "the number of ports", 1, kMostRanks)}.choose(options, file, notes);
  const std::size_t declared = lines.integer(1, "the number of coflows", 1, JobGraph::kMostTasks);
  const SourceLine declaration = lines.where();
  TraceSummary summary{TraceFormat::coflow, ports, declared, text.size()};
  CoflowReader reader(lines, ports, summary);
  while (lines.next()) reader.read_coflow();
  if (summary.intervals.size() != declared) {
    throw InputError(declaration,
                     fmt::format("declares {} but has {}; the file is cut short, or the count is wrong",
                                 counted(declared, "coflow"), summary.intervals.size()));
  }
  notes.count("Flows from a port to itself, which take no time", reader.local_flows);
  summary.notes = notes.sentences();
  return {JobGraph(std::move(reader.tasks), ports, file), std::move(summary)};
}

}  // namespace echelon
