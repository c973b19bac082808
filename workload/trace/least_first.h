#pragma once

#include <functional>
#include <queue>
#include <vector>

namespace echelon {

template <typename Item>
using LeastFirst = std::priority_queue<Item, std::vector<Item>, std::greater<>>;

}  // namespace echelon
