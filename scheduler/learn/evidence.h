#pragma once

#include <array>
#include <deque>
#include <vector>

#include "base/units.h"
#include "scheduler/learn/votes.h"

namespace echelon {

/// Judges orders by one rank's iterations, against its unordered ones, and vetoes those that do not help.
/// Not thread-safe.
class Evidence {
 public:
  /// An order must be faster by this share.
  static constexpr double kLeastGain = 0.002;

  /// By mode: the mean length of the latest trial's iterations. Zero if it had none.
  using Scores = std::array<Seconds, 3>;

  explicit Evidence(Votes& votes) : votes_(votes) {}

  /// For a new pattern, whose iterations count from 0. What earlier trials lost still counts, so a job whose
  /// pattern keeps changing does not keep paying for them.
  void restart();
  /// For every iteration that ends. With nothing more, a rank only passes on others' vetoes.
  void move_to(std::uint64_t iteration);
  /// `mode` is what the iteration really had.
  void add(std::uint64_t iteration, Mode mode, Seconds length);
  const Scores& scores() const { return scores_; }

 private:
  void begin(std::uint64_t iteration);

  void weigh(const IterationTask& task, Mode mode, Seconds length);
  void vote(bool is_the_last_chance);
  std::vector<Seconds>& trial_iterations(Mode mode) {
    return trial_iterations_.at(static_cast<std::size_t>(mode));
  }

  Votes& votes_;
  std::uint32_t round_ = 0;
  std::deque<Seconds> unordered_;  // The latest.
  std::array<std::vector<Seconds>, 3> trial_iterations_;
  Scores scores_{};
  Seconds loss_{0};  // What ordering has cost in this round. A gain makes it negative.
  int slower_in_a_row_ = 0;
  bool has_tried_roles_ = false;
};

}  // namespace echelon
