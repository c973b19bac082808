#include "sim/stream/stream.h"

#include <fmt/core.h>

#include <list>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/in_parallel.h"
#include "base/text.h"
#include "sim/stream/gpu_pool.h"
#include "sim/stream/running_jobs.h"

namespace echelon::sim {
namespace {

/// Goes from one arrival or departure to the next.
class StreamSimulation {
 public:
  StreamSimulation(const Scenario& scenario, Policy policy, const ComparisonOptions& options,
                   std::mutex& reading)
      : scenario_(scenario),
        jobs_(scenario.stream),
        pool_(scenario.topology),
        running_(scenario, policy, options),
        reading_(reading),
        run_{policy, {}, std::vector<StreamedJob>(jobs_.size())},
        to_arrive_(jobs_.size()) {
    for (const QueuedJob& job : jobs_) pool_.set_free(job.placement, false);
    for (const QueuedJob& job : jobs_) {
      if (job.placement.empty() && !pool_.choose(job.ranks))
        throw InputError(
            job.where,
            fmt::format("job {} has {} ranks, and the topology never has so many GPUs free; add hosts",
                        quote(job.name), job.ranks));
    }
    std::iota(to_arrive_.begin(), to_arrive_.end(), 0);
    to_arrive_.sort([&](std::size_t a, std::size_t b) { return jobs_[a].arrival < jobs_[b].arrival; });
  }

  StreamRun run(const std::function<void(double)>& on_progress) && {
    const Seconds horizon = scenario_.horizon.value_or(Seconds{kInfinity});
    while (run_.end < horizon && !(to_arrive_.empty() && waiting_.empty() && running_.all().empty())) {
      start_jobs();
      running_.settle();
      Seconds next = to_arrive_.empty() ? horizon : std::min(horizon, jobs_[to_arrive_.front()].arrival);
      for (const auto& [number, running] : running_.all()) next = std::min(next, finish_of(number, running));
      advance_to(next);
      on_progress(1 - static_cast<double>(to_arrive_.size() + waiting_.size()) /
                          static_cast<double>(jobs_.size()));
    }
    return std::move(run_);
  }

 private:
  Seconds finish_of(std::size_t number, const RunningJobs::Running& running) const {
    const std::optional<int> iterations = jobs_[number].iterations;
    return iterations ? run_.end + std::max(*iterations - run_.jobs[number].progress, 0.0) * running.iteration
                      : Seconds{kInfinity};
  }

  void start(std::size_t number, std::vector<GpuIndex> gpus) {
    pool_.set_free(gpus, false);
    run_.jobs[number].start = run_.end;
    std::unique_lock lock(reading_);
    Job job = jobs_[number].on_gpus(scenario_, std::move(gpus));
    lock.unlock();
    running_.add(number, std::move(job));
    if (running_.all().at(number).alone <= Seconds{0} && !jobs_[number].iterations)
      throw InputError(jobs_[number].where, fmt::format("job {} takes no time, so it needs 'iterations'",
                                                        quote(jobs_[number].name)));
  }

  void start_jobs() {
    for (; !to_arrive_.empty() && jobs_[to_arrive_.front()].arrival <= run_.end; to_arrive_.pop_front()) {
      const std::size_t number = to_arrive_.front();
      jobs_[number].placement.empty() ? waiting_.push_back(number) : start(number, jobs_[number].placement);
    }
    int too_many = INT32_MAX;
    for (auto job = waiting_.begin(); job != waiting_.end();) {
      if (auto gpus = jobs_[*job].ranks < too_many ? pool_.choose(jobs_[*job].ranks) : std::nullopt) {
        start(*job, *std::move(gpus));
        job = waiting_.erase(job);
      } else if (scenario_.backfills) {
        too_many = std::min(too_many, jobs_[*job++].ranks);
      } else {
        return;
      }
    }
  }

  void advance_to(Seconds time) {
    std::vector<std::size_t> finished;
    for (const auto& [number, running] : running_.all()) {
      StreamedJob& job = run_.jobs[number];
      const bool ends = finish_of(number, running) <= time;
      const double iterations =
          ends ? *jobs_[number].iterations - job.progress : (time - run_.end) / running.iteration;
      job.progress = ends ? *jobs_[number].iterations : job.progress + iterations;
      job.compute += iterations * running.compute;
      if (ends) finished.push_back(number);
    }
    run_.end = time;
    for (const std::size_t number : finished) {
      run_.jobs[number].finish = time;
      if (jobs_[number].placement.empty()) pool_.set_free(running_.all().at(number).job.placement, true);
      running_.remove(number);
    }
  }

  const Scenario& scenario_;
  const std::vector<QueuedJob>& jobs_;
  GpuPool pool_;
  RunningJobs running_;
  std::mutex& reading_;  // A job is made from its file, which only one thread may read.
  StreamRun run_;
  std::list<std::size_t> to_arrive_;
  std::list<std::size_t> waiting_;
};

}  // namespace

void make_a_stream(Scenario& scenario) {
  for (const Job& job : std::exchange(scenario.jobs, {})) {
    const SourceLine where{job.graph.file()};
    if (!job.iterations && !scenario.horizon)
      throw InputError(where,
                       fmt::format("in so long a run, job {} needs 'iterations', or the scenario a 'horizon'",
                                   quote(job.name)));
    scenario.stream.push_back({job.name, where, job.graph.rank_count(), job.placement, job.start,
                               job.iterations,
                               [job](const Scenario&, const std::vector<GpuIndex>&) { return job; }});
  }
}

std::vector<StreamRun> run_stream(const Scenario& scenario, const ComparisonOptions& options) {
  std::vector<Policy> policies{Policy::fair};
  std::ranges::remove_copy(options.policies, std::back_inserter(policies), Policy::fair);
  std::vector<StreamRun> runs(policies.size());
  std::mutex reading;
  const auto main_thread = std::this_thread::get_id();
  in_parallel(runs.size(), runs.size(), [&](std::size_t index) {
    runs[index] = StreamSimulation(scenario, policies[index], options, reading).run([&](double share) {
      if (options.on_progress && std::this_thread::get_id() == main_thread)
        options.on_progress("simulating " + name_of(policies[index]), share);
    });
  });
  return runs;
}

}  // namespace echelon::sim
