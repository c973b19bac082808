#include "cli/sweep.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "base/text.h"
#include "cli/progress_bar.h"
#include "cli/scenario_input.h"
#include "cli/workload_input.h"

namespace echelon::cli {
namespace {

constexpr std::size_t kMostLayouts = 512;

struct AskedLayout {
  std::string text;
  Layout layout;
};

void set_degree(Layout& layout, const std::string& key, const std::string& text) {
  const std::vector<std::string> keys = {"tp", "pp", "ep", "micro", "fsdp"};
  const std::array members = {&Layout::shards, &Layout::stages, &Layout::expert_shards, &Layout::micro_batch};
  const auto found = std::ranges::find(keys, key);
  if (found == keys.end()) throw InputError({"--sweep"}, quote(key) + " is unknown; " + suggest(key, keys));
  if (key == "fsdp") {
    layout.fully_sharded = text == "1" || text == "on";
    if (!*layout.fully_sharded && text != "0" && text != "off")
      throw InputError({"--sweep"}, "fsdp is on or off, and not " + quote(text));
    return;
  }
  const std::int64_t value = parse_integer(text).value_or(0);
  if (value < 1 || value > kMostRanks)
    throw InputError({"--sweep"},
                     fmt::format("{} is from 1 to {}, and not {}", key, kMostRanks, quote(text)));
  layout.*members[found - keys.begin()] = static_cast<int>(value);
}

std::vector<AskedLayout> layouts_in(const std::vector<std::string>& lists) {
  std::vector<AskedLayout> layouts(1);
  std::set<std::string> keys;
  for (const std::string& list : lists) {
    const std::vector<std::string> sides = split(lowercase(list), '=');
    const std::vector<std::string> values =
        sides.size() == 2 ? split(sides[1], ',') : std::vector<std::string>();
    if (values.empty()) throw InputError({"--sweep"}, quote(list) + " is not like tp=2,4,8");
    if (!keys.insert(sides[0]).second) throw InputError({"--sweep"}, quote(sides[0]) + " is given twice");
    if (layouts.size() * values.size() > kMostLayouts)
      throw InputError({"--sweep"}, fmt::format("that is above the limit of {} layouts", kMostLayouts));
    for (const AskedLayout& earlier : std::exchange(layouts, {})) {
      for (const std::string& value : values) {
        AskedLayout& added = layouts.emplace_back(earlier);
        set_degree(added.layout, sides[0], value);
        added.text += fmt::format("{}{}={}", added.text.empty() ? "" : " ", sides[0], value);
      }
    }
  }
  return layouts;
}

void check_can_be_swept(const Scenario& scenario, const std::string& file) {
  const std::optional<Description>& job = scenario.jobs[0].description;
  if (scenario.jobs.size() > 1 || !job || !job->wants_an_estimate) {
    throw InputError({file},
                     "--sweep needs one job, with a 'model' and with neither 'compute.forward' nor "
                     "'compute.tflops', so that its times follow its layout");
  }
}

}  // namespace

std::vector<sim::SweptLayout> sweep(const ScenarioFlags& flags, const std::vector<std::string>& lists,
                                    sim::ComparisonOptions options) {
  const std::vector<AskedLayout> asked = layouts_in(lists);
  check_can_be_swept(read_workload(flags).scenario, flags.file);
  options.policies = {options.policies.back()};
  ProgressBar bar;
  std::vector<sim::SweptLayout> layouts;
  for (const auto& [text, layout] : asked) {
    bar.show("sweeping", static_cast<double>(layouts.size()) / static_cast<double>(asked.size()));
    try {
      const Workload workload = read_scenario(flags, layout);
      const Description& job = *workload.scenario.jobs[0].description;
      const sim::Outcome outcome = sim::compare_policies(workload.scenario, options).runs[0].outcome;
      layouts.push_back({text, "", job.training, job.micro_batch,
                         Seconds{1 / std::max(outcome.jobs[0].speed(), 1e-12)},
                         sim::energy_of(workload.scenario, workload.power, outcome).jobs[0],
                         workload.power[0].memory, workload.power[0].fits()});
    } catch (const InputError& error) {
      layouts.push_back({text, error.what()});
    }
  }
  return layouts;
}

}  // namespace echelon::cli
