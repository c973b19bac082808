#include "sim/search/judge.h"

#include "sim/in_parallel.h"

namespace echelon::sim {
namespace {

constexpr std::uint64_t kWorkWorthAThread = 30'000;

}  // namespace

double Marks::shortfall(double floor) const {
  double total = 0;
  for (const double job : job_gains) total += std::max(0.0, floor - job);
  return total;
}

void Marks::blend(const Marks& other, double share) {
  gain += share * (other.gain - gain);
  job_gains.resize(other.job_gains.size());
  for (std::size_t job = 0; job < job_gains.size(); ++job)
    job_gains[job] += share * (other.job_gains[job] - job_gains[job]);
}

void Judge::run(std::size_t count, const std::function<std::uint64_t(std::size_t)>& one) {
  if (count == 0) return;
  std::atomic<std::uint64_t> work = 0;
  in_parallel(count, std::min<std::size_t>(model_.threads_that_fit(), count * work_each_ / kWorkWorthAThread),
              [&](std::size_t index) { work += one(index); });
  work_each_ = work / count;
  work_ += work;
  on_work_(work_);
}

std::vector<Exam> Judge::set(std::vector<Trial> trials) {
  std::vector<Exam> exams(trials.size());
  run(exams.size(), [&](std::size_t index) {
    exams[index].fair = simulate(model_, {}, trials[index]);
    exams[index].trial = std::move(trials[index]);
    return exams[index].fair.work;
  });
  return exams;
}

std::vector<Marks> Judge::mark(std::size_t count, const std::function<Regime(std::size_t)>& regime_of,
                               std::span<const Exam> exams) {
  std::vector<Marks> each(count * exams.size());
  run(each.size(), [&](std::size_t index) {
    const auto& [trial, fair] = exams[index % exams.size()];
    const Outcome outcome = simulate(model_, regime_of(index / exams.size()), trial);
    each[index].gain = gain_of(outcome, fair);
    for (std::size_t job = 0; job < fair.jobs.size(); ++job)
      each[index].job_gains.push_back(gain_of(outcome.jobs[job], fair.jobs[job]));
    return outcome.work;
  });
  std::vector<Marks> marks(count);
  for (std::size_t index = 0; index < each.size(); ++index)
    marks[index / exams.size()].blend(each[index], 1.0 / static_cast<double>(index % exams.size() + 1));
  return marks;
}

}  // namespace echelon::sim
