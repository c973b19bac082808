#include "scheduler/learn/paired_gain.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace echelon {

void PairedGain::add(Seconds baseline, Seconds ours) {
  const double logarithm = std::log(baseline / ours);
  ++pairs_;
  sum_ += logarithm;
  squares_ += logarithm * logarithm;
}

std::optional<Gain> PairedGain::gain(std::size_t independent) const {
  independent = std::min(independent, pairs_);
  if (independent < kFewestPairs) return std::nullopt;
  const auto count = static_cast<double>(pairs_);
  const double mean = sum_ / count;
  const double variance = std::max(squares_ - sum_ * mean, 0.0) / (count - 1);
  const auto samples = static_cast<double>(independent);
  const double margin = quantile(boost::math::students_t(samples - 1), 0.975) * std::sqrt(variance / samples);
  return Gain{std::exp(mean), std::exp(mean - margin), std::exp(mean + margin)};
}

std::string to_string(const Gain& gain) {
  return fmt::format("{:.3f}x (95% interval: {:.3f}x to {:.3f}x)", gain.estimate, gain.low, gain.high);
}

}  // namespace echelon
