#include "power/report/power_report.h"

#include <fmt/core.h>

#include "base/power_units.h"
#include "base/text.h"
#include "sim/report/json.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

double change_of(double after, double before) { return before > 0 ? after / before - 1 : 0; }

std::string clock_table(const std::vector<double>& clocks) {
  Table table({{"ranks", kLeft}, {"clock"}});
  for (std::size_t first = 0, end = 0; first < clocks.size(); first = end) {
    while (end < clocks.size() && std::lround(clocks[end]) == std::lround(clocks[first])) ++end;
    table.add({end - first > 1 ? fmt::format("{}-{}", first, end - 1) : std::to_string(first),
               fmt::format("{} MHz", std::lround(clocks[first]))});
  }
  return table.render();
}

std::array<std::pair<const char*, const CappedRun*>, 2> rules_in(const CappingComparison& comparison) {
  return {{{"controller", &comparison.controller}, {"equal split", &comparison.equal_split}}};
}

void rank_layouts(std::vector<SweptLayout>& layouts) {
  std::ranges::stable_sort(layouts, {}, [](const SweptLayout& one) {
    return std::tuple(!one.refusal.empty(), !one.fits, one.iteration);
  });
}

}  // namespace

std::string describe_slack(const std::vector<SpentSlack>& jobs) {
  std::string text;
  for (const auto& [name, before, after, clocks] : jobs) {
    if (after.joules >= before.joules) {
      text +=
          fmt::format("Job {} has no slack to spend: its GPUs are all on its critical path.\n", quote(name));
      continue;
    }
    text += fmt::format(
        "Job {} can save {} of its energy ({} to {} an iteration) for {:+.2f}% in time ({} to {}):\n{}",
        quote(name), percent(-change_of(after.joules, before.joules)), joules_text(before.joules),
        joules_text(after.joules), 100 * change_of(after.seconds, before.seconds),
        to_string(Seconds{before.seconds}), to_string(Seconds{after.seconds}), clock_table(clocks));
  }
  return text;
}

std::string slack_as_json(const std::vector<SpentSlack>& jobs) {
  Json list = Json::array();
  for (const auto& [name, before, after, clocks] : jobs) {
    list.push_back({{"name", name},
                    {"iteration_s", before.seconds},
                    {"iteration_j", before.joules},
                    {"slowed_iteration_s", after.seconds},
                    {"slowed_iteration_j", after.joules},
                    {"clocks_mhz", clocks}});
  }
  return to_line({{"jobs", std::move(list)}});
}

std::string describe_capping(const CappingComparison& comparison) {
  Table table({{"rule", kLeft},
               {"deadlines missed"},
               {"a job takes"},
               {"energy"},
               {"mean error"},
               {"worst excess"},
               {"end"}});
  for (const auto& [name, run] : rules_in(comparison)) {
    table.add({name, fmt::format("{} of {}", run->missed, run->deadlines),
               fmt::format("{:.3f}x", run->mean_stretch), joules_text(run->joules),
               fmt::format("{:.2f}%", 100 * run->tracking_error), percent(run->worst_excess),
               to_string(Seconds{run->seconds})});
  }
  const CappedRun& own = comparison.controller;
  return fmt::format("{} within {}, where full speed draws {}. Errors are over the {} in which that binds.\n",
                     counted(own.jobs, "job"), watts_text(comparison.budget), watts_text(comparison.uncapped),
                     counted(own.binding_steps, "step")) +
         table.render() +
         (own.steps_out_of_reach > 0
              ? fmt::format("In {}, even the lowest clocks draw more than the budget.\n",
                            counted(own.steps_out_of_reach, "step"))
              : "") +
         (comparison.timing ? fmt::format("The longest decision took {}.\n", to_string(own.longest_decision))
                            : "");
}

std::string capping_as_json(const CappingComparison& comparison) {
  Json object = {{"budget_w", comparison.budget}, {"uncapped_w", comparison.uncapped}};
  for (const auto& [name, run] : rules_in(comparison)) {
    object["runs"].push_back({{"rule", name},
                              {"jobs", run->jobs},
                              {"deadlines", run->deadlines},
                              {"missed", run->missed},
                              {"mean_stretch", run->mean_stretch},
                              {"energy_j", run->joules},
                              {"end_s", run->seconds},
                              {"binding_steps", run->binding_steps},
                              {"steps_out_of_reach", run->steps_out_of_reach},
                              {"tracking_error", run->tracking_error},
                              {"worst_excess", run->worst_excess}});
  }
  if (comparison.timing) object["longest_decision_s"] = comparison.controller.longest_decision.count();
  return to_line(object);
}

std::string describe_sweep(std::vector<SweptLayout> layouts) {
  rank_layouts(layouts);
  Table table({{"tp"},
               {"pp"},
               {"dp"},
               {"ep"},
               {"zero"},
               {"micro"},
               {"iteration"},
               {"tokens/s"},
               {"MFU"},
               {"a token"},
               {"hottest GPU"},
               {"memory"},
               {"", kLeft}});
  std::string refusals;
  for (const SweptLayout& one : layouts) {
    if (!one.refusal.empty()) {
      refusals += fmt::format("{} is impossible: {}\n", one.asked, one.refusal);
      continue;
    }
    std::vector<std::string> cells;
    for (const int count :
         {one.layout.shards, one.layout.stages(), one.layout.replicas / one.layout.context_shards,
          one.layout.expert_ranks(), one.layout.zero, one.micro_batch})
      cells.push_back(std::to_string(count));
    cells.insert(
        cells.end(),
        {to_string(one.iteration), fmt::format("{:.0f}", one.energy.tokens_a_second.value_or(0)),
         percent(one.energy.mfu.value_or(0)), joules_text(one.energy.joules_a_token.value_or(0)),
         fmt::format("{:.0f} C", one.energy.celsius), to_string(one.memory), one.fits ? "" : "does not fit"});
    table.add(cells);
  }
  return table.render() + refusals;
}

std::string sweep_as_json(std::vector<SweptLayout> layouts) {
  rank_layouts(layouts);
  Json object = {{"layouts", Json::array()}, {"impossible", Json::array()}};
  for (const SweptLayout& one : layouts) {
    if (!one.refusal.empty()) {
      object["impossible"].push_back({{"layout", one.asked}, {"reason", one.refusal}});
      continue;
    }
    object["layouts"].push_back({{"tp", one.layout.shards},
                                 {"pp", one.layout.stages()},
                                 {"dp", one.layout.replicas / one.layout.context_shards},
                                 {"ep", one.layout.expert_ranks()},
                                 {"zero", one.layout.zero},
                                 {"micro", one.micro_batch},
                                 {"iteration_s", one.iteration.count()},
                                 {"tokens_per_s", or_null(one.energy.tokens_a_second)},
                                 {"mfu", or_null(one.energy.mfu)},
                                 {"token_j", or_null(one.energy.joules_a_token)},
                                 {"temperature_c", one.energy.celsius},
                                 {"memory_bytes", one.memory.count},
                                 {"fits", one.fits}});
  }
  return to_line(object);
}

}  // namespace echelon::sim
