#pragma once

#include <functional>
#include <vector>

namespace echelon::sim {

/// Gives as many residuals at every point, and at least one for each coordinate.
using Residuals = std::function<std::vector<double>(const std::vector<double>& point)>;

/// A point near `start` at which the sum of the residuals' squares is least, by Levenberg-Marquardt.
/// Coordinates should be of order one, as logarithms are.
std::vector<double> least_squares(const Residuals& residuals, std::vector<double> start);

}  // namespace echelon::sim
