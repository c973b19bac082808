#include "sim/search/evolution.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace echelon::sim {

namespace {

constexpr double kLearningRate = 0.5;
constexpr double kStiffness = 2;
constexpr double kPriceRate = 0.3;

}  // namespace

Evolution::Evolution(Setting start, std::size_t jobs, double floor)
    : centre_(start),
      settled_(std::move(start)),
      floor_(floor),
      targets_(jobs, floor + 0.01),
      prices_(jobs) {}

void Evolution::advance(const Parameters& parameters, Evaluator& evaluator, const Sample& sample, double step,
                        RandomSource& random) {
  std::vector<Setting> population(kPopulation, centre_);
  for (std::size_t child = 0; child < kPopulation; child += 2) {
    for (std::size_t parameter = 0; parameter < parameters.count(); ++parameter) {
      const double move = step * random.bell();
      population[child].values[parameter] += move;
      population[child + 1].values[parameter] -= move;
    }
  }
  const std::vector<Gains> gains = evaluator.evaluate(
      kPopulation, [&](std::size_t child) { return parameters.scheduling_of(population[child]); },
      {&sample, 1});

  Gains mean;
  for (std::size_t child = 0; child < kPopulation; ++child) mean.blend(gains[child], 1.0 / (child + 1.0));
  recent_.blend(mean, recent_.job_gains.empty() ? 1 : 0.4);
  // One sample's luck is the same for the whole population, and is taken out.
  const auto price_at = [&](const Gains& at, std::size_t job, double rate) {
    const double gain = at.job_gains[job] - mean.job_gains[job] + recent_.job_gains[job];
    return std::max(0.0, prices_[job] + rate * (targets_[job] - gain));
  };
  for (std::size_t job = 0; job < prices_.size(); ++job) prices_[job] = price_at(mean, job, kPriceRate);

  std::vector<std::pair<double, std::size_t>> ranking;
  for (std::size_t child = 0; child < kPopulation; ++child) {
    double cost = -gains[child].gain;
    for (std::size_t job = 0; job < prices_.size(); ++job)
      cost += std::pow(price_at(gains[child], job, kStiffness), 2) / 2 / kStiffness;
    ranking.emplace_back(cost, child);
  }
  std::sort(ranking.begin(), ranking.end());
  std::vector<double> weights(kPopulation / 2);
  for (std::size_t place = 0; place < weights.size(); ++place)
    weights[place] = std::log((kPopulation + 1) / 2.0 / (place + 1.0));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const std::vector<double> from = centre_.values;
  for (std::size_t place = 0; place < weights.size(); ++place) {
    for (std::size_t parameter = 0; parameter < from.size(); ++parameter)
      centre_.values[parameter] += kLearningRate * weights[place] / total *
                                   (population[ranking[place].second].values[parameter] - from[parameter]);
  }
  for (std::size_t parameter = 0; parameter < from.size(); ++parameter)
    settled_.values[parameter] += 0.25 * (centre_.values[parameter] - settled_.values[parameter]);
}

void Evolution::calibrate(const Gains& real) {
  for (std::size_t job = 0; job < recent_.job_gains.size(); ++job) {
    const double wanted = floor_ + 0.005 + recent_.job_gains[job] - real.job_gains[job];
    targets_[job] += 0.4 * (std::clamp(wanted, floor_ - 0.02, floor_ + 0.05) - targets_[job]);
  }
}

}  // namespace echelon::sim
