#include "sim/calibrate/least_squares.h"

#include <cminpack.h>

#include <algorithm>
#include <exception>

namespace echelon::sim {
namespace {

/// MINPACK's finite differences are in proportion to a coordinate, so coordinates are kept away from zero.
constexpr double kOffset = 100;
constexpr double kSquaredRelativeStep = 1e-12;
constexpr double kFirstStep = 0.002;
constexpr double kTolerance = 1e-7;
constexpr int kMostSteps = 40;

struct Problem {
  const Residuals& residuals;
  std::exception_ptr failure;  // It cannot cross C.
};

std::vector<double> moved(std::vector<double> point, double by) {
  for (double& coordinate : point) coordinate += by;
  return point;
}

int evaluate(void* context, int /*rows*/, int size, const double* point, double* values, int /*purpose*/) {
  auto& problem = *static_cast<Problem*>(context);
  try {
    const std::vector<double> found = problem.residuals(moved({point, point + size}, -kOffset));
    std::copy(found.begin(), found.end(), values);
    return 0;
  } catch (...) {
    problem.failure = std::current_exception();
    return -1;
  }
}

}  // namespace

std::vector<double> least_squares(const Residuals& residuals, std::vector<double> start) {
  std::vector<double> values = residuals(start);
  const auto rows = static_cast<int>(values.size());
  const auto size = static_cast<int>(start.size());
  std::vector<double> point = moved(std::move(start), kOffset);
  std::vector<double> scales(size, 1);
  std::vector<double> jacobian(values.size() * size);
  std::vector<int> pivots(size);
  std::vector<std::vector<double>> scratch(5, std::vector<double>(rows));
  constexpr int kGivenScales = 2;
  int evaluations = 0;
  Problem problem{residuals};
  lmdif(evaluate, &problem, rows, size, point.data(), values.data(), kTolerance, kTolerance, 0,
        kMostSteps * (size + 1), kSquaredRelativeStep, scales.data(), kGivenScales, kFirstStep, 0,
        &evaluations, jacobian.data(), rows, pivots.data(), scratch[0].data(), scratch[1].data(),
        scratch[2].data(), scratch[3].data(), scratch[4].data());
  if (problem.failure) std::rethrow_exception(problem.failure);
  return moved(std::move(point), -kOffset);
}

}  // namespace echelon::sim
