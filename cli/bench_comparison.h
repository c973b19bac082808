#pragma once

#include <array>

#include "sim/report/json.h"

namespace echelon::cli {

/// Sweeps with NCCL's behaviour and with Echelon's, in rounds of one each.
class BenchComparison {
 public:
  enum Side { kNccl, kEchelon };

  /// `background` is empty if there is none.
  explicit BenchComparison(std::string background) : background_(std::move(background)) {}

  /// As BenchReport gives it.
  void add(Side side, sim::Json sweep) { sweeps_.at(side).push_back(std::move(sweep)); }
  /// A sweep's keys, for all of Echelon's rounds together. Each row also has `nccl` and the gain.
  sim::Json json() const;
  static std::string text_of(const sim::Json& comparison);

 private:
  sim::Json pooled(Side side, std::size_t row, bool in_place) const;
  std::string verdict_on(const sim::Json& row) const;

  std::string background_;
  std::array<std::vector<sim::Json>, 2> sweeps_;
};

}  // namespace echelon::cli
