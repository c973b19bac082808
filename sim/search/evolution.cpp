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

void Evolution::advance(const Knobs& knobs, Judge& judge, const Exam& exam, double step, Dice& dice) {
  std::vector<Setting> brood(kBrood, centre_);
  for (std::size_t child = 0; child < kBrood; child += 2) {
    for (std::size_t knob = 0; knob < knobs.count(); ++knob) {
      const double move = step * dice.bell();
      brood[child].values[knob] += move;
      brood[child + 1].values[knob] -= move;
    }
  }
  const std::vector<Marks> marks =
      judge.mark(kBrood, [&](std::size_t child) { return knobs.regime_of(brood[child]); }, {&exam, 1});

  Marks mean;
  for (std::size_t child = 0; child < kBrood; ++child) mean.blend(marks[child], 1.0 / (child + 1.0));
  recent_.blend(mean, recent_.job_gains.empty() ? 1 : 0.4);
  // One exam's luck is the same for the whole brood, and is taken out.
  const auto price_at = [&](const Marks& at, std::size_t job, double rate) {
    const double gain = at.job_gains[job] - mean.job_gains[job] + recent_.job_gains[job];
    return std::max(0.0, prices_[job] + rate * (targets_[job] - gain));
  };
  for (std::size_t job = 0; job < prices_.size(); ++job) prices_[job] = price_at(mean, job, kPriceRate);

  std::vector<std::pair<double, std::size_t>> ranking;
  for (std::size_t child = 0; child < kBrood; ++child) {
    double cost = -marks[child].gain;
    for (std::size_t job = 0; job < prices_.size(); ++job)
      cost += std::pow(price_at(marks[child], job, kStiffness), 2) / 2 / kStiffness;
    ranking.emplace_back(cost, child);
  }
  std::sort(ranking.begin(), ranking.end());
  std::vector<double> weights(kBrood / 2);
  for (std::size_t place = 0; place < weights.size(); ++place)
    weights[place] = std::log((kBrood + 1) / 2.0 / (place + 1.0));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const std::vector<double> from = centre_.values;
  for (std::size_t place = 0; place < weights.size(); ++place) {
    for (std::size_t knob = 0; knob < from.size(); ++knob)
      centre_.values[knob] +=
          kLearningRate * weights[place] / total * (brood[ranking[place].second].values[knob] - from[knob]);
  }
  for (std::size_t knob = 0; knob < from.size(); ++knob)
    settled_.values[knob] += 0.25 * (centre_.values[knob] - settled_.values[knob]);
}

void Evolution::calibrate(const Marks& real) {
  for (std::size_t job = 0; job < recent_.job_gains.size(); ++job) {
    const double wanted = floor_ + 0.005 + recent_.job_gains[job] - real.job_gains[job];
    targets_[job] += 0.4 * (std::clamp(wanted, floor_ - 0.02, floor_ + 0.05) - targets_[job]);
  }
}

}  // namespace echelon::sim
