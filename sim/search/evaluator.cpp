#include "sim/search/evaluator.h"

#include "base/in_parallel.h"

namespace echelon::sim {
namespace {

constexpr std::uint64_t kWorkWorthAThread = 30'000;

}  // namespace

double Gains::shortfall(double floor) const {
  double total = 0;
  for (const double job : job_gains) total += std::max(0.0, floor - job);
  return total;
}

void Gains::blend(const Gains& other, double share) {
  gain += share * (other.gain - gain);
  job_gains.resize(other.job_gains.size());
  for (std::size_t job = 0; job < job_gains.size(); ++job)
    job_gains[job] += share * (other.job_gains[job] - job_gains[job]);
}

void Evaluator::run(std::size_t count, const std::function<std::uint64_t(std::size_t)>& one) {
  if (count == 0) return;
  std::atomic<std::uint64_t> work = 0;
  in_parallel(count, std::min<std::size_t>(model_.threads_that_fit(), count * work_each_ / kWorkWorthAThread),
              [&](std::size_t index) { work += one(index); });
  work_each_ = work / count;
  work_ += work;
  on_work_(work_);
}

std::vector<Sample> Evaluator::sample(std::vector<Trial> trials) {
  std::vector<Sample> samples(trials.size());
  run(samples.size(), [&](std::size_t index) {
    samples[index].fair = simulate(model_, {}, trials[index]);
    samples[index].trial = std::move(trials[index]);
    return samples[index].fair.work;
  });
  return samples;
}

std::vector<Gains> Evaluator::evaluate(std::size_t count,
                                       const std::function<Scheduling(std::size_t)>& scheduling_of,
                                       std::span<const Sample> samples) {
  std::vector<Gains> each(count * samples.size());
  run(each.size(), [&](std::size_t index) {
    const auto& [trial, fair] = samples[index % samples.size()];
    const Outcome outcome = simulate(model_, scheduling_of(index / samples.size()), trial);
    each[index].gain = gain_of(outcome, fair);
    for (std::size_t job = 0; job < fair.jobs.size(); ++job)
      each[index].job_gains.push_back(gain_of(outcome.jobs[job], fair.jobs[job]));
    return outcome.work;
  });
  std::vector<Gains> gains(count);
  for (std::size_t index = 0; index < each.size(); ++index)
    gains[index / samples.size()].blend(each[index], 1.0 / static_cast<double>(index % samples.size() + 1));
  return gains;
}

}  // namespace echelon::sim
