#include "workload/timeline/job_order.h"

#include <algorithm>
#include <cmath>

namespace echelon {

JobOrder JobOrder::fair(const Timeline& timeline) {
  return {std::vector<Service>(timeline.duration.size(), {timeline.end})};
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
