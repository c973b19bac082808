#include "sim/search/ceiling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <queue>

#include "sim/search/linear_program.h"

namespace echelon::sim {
namespace {

/// A transfer's part on one link, in seconds.
struct Visit {
  double release;
  double length;
  double tail;  // From its end to the iteration's.
  bool operator<(const Visit& other) const { return tail < other.tail; }
};

/// Serving the longest tail first, with preemption, is the best that one link can do (Jackson's rule).
double best_end(std::vector<Visit>& visits) {
  std::sort(visits.begin(), visits.end(),
            [](const Visit& a, const Visit& b) { return a.release < b.release; });
  std::priority_queue<Visit> ready;
  double now = 0;
  double end = 0;
  for (std::size_t next = 0; next < visits.size() || !ready.empty();) {
    if (ready.empty()) now = std::max(now, visits[next].release);
    while (next < visits.size() && visits[next].release <= now) ready.push(visits[next++]);
    Visit visit = ready.top();
    ready.pop();
    if (next < visits.size() && now + visit.length > visits[next].release) {
      visit.length -= visits[next].release - now;
      now = visits[next].release;
      ready.push(visit);
    } else {
      now += visit.length;
      end = std::max(end, now + visit.tail);
    }
  }
  return end;
}

/// The least time for jobs that all run to their last iteration.
double shortest_run(const Model& model, const Trial& trial) {
  std::vector<double> loads(model.traffic().capacities.size());
  double end = 0;
  for (const auto& [index, start, iterations] : trial.jobs) {
    const JobModel& job = model.jobs()[index];
    end = std::max(end, (start + *iterations * shortest_iteration(model, job)).count());
    for (const auto [link, seconds] : job.loads) end = std::max(end, loads[link] += *iterations * seconds);
  }
  return end;
}

/// A lone job's whole iterations, and then all that can be computed before the horizon with no contention.
double most_compute_alone(const Model& model, const Trial::Entry& entry, Seconds horizon) {
  const JobModel& job = model.jobs()[entry.job];
  const Seconds shortest = std::max(shortest_iteration(model, job), Seconds{1e-12});
  const Seconds time = std::max(horizon - entry.start, Seconds{0});
  const double whole = std::floor(time / shortest);
  if (entry.iterations && whole >= *entry.iterations) return *entry.iterations * job.compute;
  double compute = whole * job.compute;
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    if (job.steps[task].is_transfer() || job.steps[task].idle) continue;
    compute += job.graph().lanes() * std::clamp((time - whole * shortest - job.timeline.start[task]).count(),
                                                0.0, job.steps[task].amount);
  }
  return compute;
}

/// A job in the linear programme, whose unknown is its iterations above its floor.
struct Column {
  const JobModel* job;
  double headroom;
};

/// `room` is each link's time with every job at its floor.
double most_extra_compute(std::span<const Column> columns, const std::vector<double>& room) {
  const std::size_t count = columns.size();
  std::vector<double> gains;
  std::vector<std::vector<double>> rows;
  std::map<std::uint32_t, std::vector<std::pair<std::size_t, double>>> users;
  for (std::size_t column = 0; column < count; ++column) {
    gains.push_back(columns[column].job->compute);
    rows.emplace_back(count + 1)[column] = 1;
    rows.back()[count] = columns[column].headroom;
    for (const auto [link, seconds] : columns[column].job->loads) users[link].emplace_back(column, seconds);
  }
  for (const auto& [link, loads] : users) {
    double at_most = 0;
    for (const auto& [column, seconds] : loads) at_most += seconds * columns[column].headroom;
    if (at_most <= room[link]) continue;
    std::vector<double>& row = rows.emplace_back(count + 1);
    for (const auto& [column, seconds] : loads) row[column] = seconds;
    row[count] = std::max(0.0, room[link]);
  }
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return maximise(gains, std::move(rows));
}

double most_compute(const Model& model, const Trial& trial, const Outcome& fair, double floor) {
  // The method is cubic. Giving each block of jobs all of the room loosens the bound, and keeps it true.
  constexpr std::size_t kBlock = 128;
  const double horizon = trial.horizon->count();
  std::vector<double> room(model.traffic().capacities.size(), horizon);
  std::vector<Column> columns;
  double compute = 0;
  for (const auto& [index, start, iterations] : trial.jobs) {
    const JobModel& job = model.jobs()[index];
    const double fit =
        std::max(0.0, horizon - start.count()) / std::max(shortest_iteration(model, job).count(), 1e-12);
    const double most = std::min<double>(fit, iterations ? *iterations : kInfinity);
    const double least = std::min(floor * fair.jobs[columns.size()].progress, most);
    compute += job.compute * least;
    for (const auto [link, seconds] : job.loads) room[link] -= seconds * least;
    columns.push_back({&job, most - least});
  }
  for (std::size_t first = 0; first < columns.size(); first += kBlock)
    compute +=
        most_extra_compute(std::span(columns).subspan(first, std::min(kBlock, columns.size() - first)), room);
  return compute;
}

}  // namespace

Seconds shortest_iteration(const Model& model, const JobModel& job) {
  // Only the busiest links are tried. Leaving some out can lower the bound, and never makes it wrong.
  constexpr std::size_t kMostLinks = 256;
  const Traffic& traffic = model.traffic();
  const Timeline& timeline = job.timeline;
  std::vector<LinkLoad> busiest(std::min(kMostLinks, job.loads.size()));
  std::partial_sort_copy(job.loads.begin(), job.loads.end(), busiest.begin(), busiest.end(),
                         [](const LinkLoad& a, const LinkLoad& b) { return a.seconds > b.seconds; });
  std::vector<std::uint32_t> slot_of(traffic.capacities.size(), kNone);
  for (std::uint32_t slot = 0; slot < busiest.size(); ++slot) slot_of[busiest[slot].link] = slot;

  std::vector<std::optional<std::map<std::uint32_t, double>>> seconds_per_byte(traffic.patterns.size());
  std::vector<std::vector<Visit>> visits(busiest.size());
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    const Step& step = job.steps[task];
    if (!step.is_transfer()) continue;
    auto& by_slot = seconds_per_byte[step.pattern];
    if (!by_slot) {
      by_slot.emplace();
      for (const FlowShape& flow : traffic.flows_of(traffic.patterns[step.pattern])) {
        for (const auto [link, load] : traffic.links_of(flow)) {
          if (slot_of[link] != kNone)
            (*by_slot)[slot_of[link]] += flow.share * load / traffic.capacities[link];
        }
      }
    }
    for (const auto& [slot, cost] : *by_slot)
      visits[slot].push_back({timeline.start[task].count(), cost * step.amount,
                              (timeline.end - timeline.latest_finish[task]).count()});
  }
  Seconds shortest = timeline.end;
  for (std::vector<Visit>& on_one_link : visits)
    shortest = std::max(shortest, Seconds{best_end(on_one_link)});
  return shortest + job.time_left_out;
}

double ceiling_of(const Model& model, const Trial& trial, const Outcome& fair, double floor) {
  if (fair.compute_load == 0) return 0;
  const bool all_finished = std::equal(
      trial.jobs.begin(), trial.jobs.end(), fair.jobs.begin(),
      [](const Trial::Entry& job, const JobOutcome& run) { return job.iterations == run.iterations; });
  if (all_finished) return fair.compute_load * fair.end.count() / shortest_run(model, trial);
  int ranks = 0;
  for (const Trial::Entry& entry : trial.jobs) ranks += model.jobs()[entry.job].graph().rank_count();
  const double compute = trial.jobs.size() == 1 ? most_compute_alone(model, trial.jobs[0], *trial.horizon)
                                                : most_compute(model, trial, fair, floor);
  return compute / ranks / trial.horizon->count();
}

}  // namespace echelon::sim
