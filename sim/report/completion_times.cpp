#include "sim/report/completion_times.h"

#include <algorithm>
#include <numeric>

#include "base/units.h"
#include "sim/report/table.h"

namespace echelon::sim {

Json completion_times_of(const Json& jobs) {
  std::vector<double> times;
  double waited = 0;
  for (const Json& job : jobs) {
    if (job["finish_s"].is_null()) continue;
    times.push_back(job["finish_s"].get<double>() - job["arrival_s"].get<double>());
    waited += job["start_s"].get<double>() - job["arrival_s"].get<double>();
  }
  if (times.empty()) return {};
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  return {{"jobs", times.size()},
          {"mean_s", std::accumulate(times.begin(), times.end(), 0.0) / count},
          {"median_s", times[times.size() / 2]},
          {"p95_s", times[times.size() * 95 / 100]},
          {"longest_s", times.back()},
          {"mean_wait_s", waited / count}};
}

std::string describe_completion_times(const Json& runs) {
  Table table({{"policy", kLeft},
               {"jobs finished"},
               {"mean"},
               {"median"},
               {"95th percentile"},
               {"longest"},
               {"mean wait for GPUs"}});
  bool any = false;
  for (const Json& run : runs) {
    const Json& times = run["completion"];
    if (times.is_null()) continue;
    std::vector<std::string> cells = {run["policy"], times["jobs"].dump()};
    for (const char* key : {"mean_s", "median_s", "p95_s", "longest_s", "mean_wait_s"})
      cells.push_back(to_string(Seconds{times[key].get<double>()}));
    table.add(cells);
    any = true;
  }
  return any ? "\nCompletion times, from a job's arrival to its finish:\n" + table.render() : "";
}

}  // namespace echelon::sim
