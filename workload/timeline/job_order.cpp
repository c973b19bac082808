#include "workload/timeline/job_order.h"

#include <algorithm>
#include <cmath>

namespace echelon {

bool JobOrder::orders_anything() const {
  return std::ranges::adjacent_find(services, std::not_equal_to(), &Service::deadline) != services.end();
}

JobOrder JobOrder::fair(const Timeline& timeline, int traffic_class) {
  return {std::vector<Service>(timeline.duration.size(),
                               {timeline.end, 1, static_cast<std::uint16_t>(traffic_class)})};
}

/// Only the order of deadlines matters at a gate, so each becomes its place among them, in seconds.
JobOrder JobOrder::of(const std::vector<std::optional<Decision>>& decisions) {
  const auto is_ordered = [](const std::optional<Decision>& one) {
    return one && one->source != Source::off;
  };
  std::vector<Deadline> deadlines;
  for (const std::optional<Decision>& decision : decisions) {
    if (is_ordered(decision)) deadlines.push_back(decision->priority.deadline);
  }
  std::ranges::sort(deadlines, std::less{});
  deadlines.erase(std::unique(deadlines.begin(), deadlines.end()), deadlines.end());
  JobOrder order;
  for (const std::optional<Decision>& decision : decisions) {
    Service& service = order.services.emplace_back();
    if (decision) service.traffic_class = decision->traffic_class;
    if (is_ordered(decision))
      service.deadline =
          Seconds{std::lower_bound(deadlines.begin(), deadlines.end(), decision->priority.deadline) -
                  deadlines.begin()};
  }
  return order;
}

JobOrder JobOrder::by_slack(const Timeline& timeline, int classes) {
  JobOrder order = fair(timeline);
  for (TaskIndex task = 0; task < order.services.size(); ++task) {
    order.services[task].deadline = rounded_to_nanoseconds(timeline.latest_finish[task]);
    if (timeline.duration[task] <= Seconds{0}) continue;
    const double stretch = (timeline.latest_finish[task] - timeline.start[task]) / timeline.duration[task];
    order.services[task].traffic_class =
        std::min(static_cast<int>(std::log2(std::max(stretch, 1.0)) + 1e-9), classes - 1);
  }
  return order;
}

}  // namespace echelon
