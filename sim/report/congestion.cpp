#include "sim/report/congestion.h"

#include <fmt/core.h>

#include <cmath>

#include "sim/compare/findings.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

LinkCounters total_of(const PolicyRun& run) {
  LinkCounters total;
  for (const LinkCounters& link : run.outcome.links) {
    total.longest_queue = std::max(total.longest_queue, link.longest_queue);
    total.paused += link.paused;
    total.pauses += link.pauses;
    total.marks += link.marks;
    total.drops += link.drops;
    total.retransmissions += link.retransmissions;
  }
  return total;
}

Json json_of_counters(const LinkCounters& counters) {
  return {{"longest_queue_bytes", std::llround(counters.longest_queue)},
          {"pauses", counters.pauses},
          {"paused_s", counters.paused},
          {"marks", counters.marks},
          {"drops", counters.drops},
          {"retransmissions", counters.retransmissions}};
}

}  // namespace

Json json_of_congestion(const PolicyRun& run, std::size_t most) {
  Json object = json_of_counters(total_of(run));
  object["links"] = Json::array();
  for (const CongestedLink& link : congested_links(run, most))
    object["links"].emplace_back(Json{{"name", link.name}}).update(json_of_counters(link.counters));
  return object;
}

std::string describe_congestion(const Comparison& comparison, std::size_t most) {
  if (!comparison.fair.model->is_in_packets()) return "";
  Table table({{"policy", kLeft},
               {"link", kLeft},
               {"longest queue"},
               {"pauses"},
               {"paused for"},
               {"marks"},
               {"drops"},
               {"sent again"}});
  for (const PolicyRun& run : comparison.runs) {
    std::vector<CongestedLink> links = congested_links(run, most);
    links.insert(links.begin(), {"all", total_of(run), 0});
    for (const auto& [name, counters, index] : links) {
      table.add({name_of(run.policy), name,
                 to_string(Bytes{static_cast<std::uint64_t>(counters.longest_queue)}),
                 std::to_string(counters.pauses), to_string(Seconds{counters.paused}),
                 std::to_string(counters.marks), std::to_string(counters.drops),
                 std::to_string(counters.retransmissions)});
    }
  }
  return "\nThe most congested links. The last three columns count packets.\n" + table.render();
}

Json congestion_over_time(const History& history) {
  const Recorder& recorded = history.recorded;
  Json links = Json::array();
  for (const std::string& name : history.congested_names) {
    const std::size_t column = history.link_names.size() + links.size();
    Json link = {{"name", name}};
    LinkCounters before;
    for (const std::vector<LinkCounters>& sample : recorded.samples) {
      const LinkCounters& after = sample[column];
      link["queue_bytes"].push_back(std::llround(after.longest_queue));
      link["paused_percent"].push_back(
          std::llround(100 * (after.paused - before.paused) / recorded.interval));
      link["marks"].push_back(after.marks - before.marks);
      link["drops"].push_back(after.drops - before.drops);
      link["retransmissions"].push_back(after.retransmissions - before.retransmissions);
      before = after;
    }
    links.push_back(std::move(link));
  }
  return links;
}

}  // namespace echelon::sim
