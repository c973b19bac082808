#pragma once

#include <functional>

#include "scheduler/learn/learner.h"

namespace echelon {

/// A rank whose iteration is twelve operations, and takes as long as a function says.
struct TimedRank {
  using Length = std::function<double(int iteration, const Handling&)>;

  explicit TimedRank(Length length, int communicators = 2)
      : length(std::move(length)), communicators(communicators) {}

  Handling play() {
    std::vector<std::pair<OperationSignature, Cursor::Advice>> calls;
    for (std::uint64_t call = 0; call < 12; ++call) {
      const auto signature = OperationSignature::of(call % communicators, Operation::allreduce, -1, {call});
      calls.emplace_back(signature, cursor.advise(signature, Role::bulk));
    }
    const double step = length(iteration++, calls[0].second) / 12;
    for (const auto& [signature, advice] : calls) {
      const Timing timing{now, now + step};
      now = timing.end;
      if (auto update = learner.observe({signature, timing, advice})) cursor.adopt(*update);
    }
    return calls[0].second;
  }

  Handling after(int iterations) {
    for (int played = 1; played < iterations; ++played) play();
    return play();
  }

  Gain compared_over(int iterations) {
    cursor.compare_with_the_baseline();
    after(iterations);
    return learner.comparison().gain().value_or(Gain{0, 0, 0});
  }

  Length length;
  int communicators;
  Votes votes;
  Learner learner{votes};
  Cursor cursor{votes};
  int iteration = 0;
  double now = 0;
};

}  // namespace echelon
