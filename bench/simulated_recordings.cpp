// simulated-recordings FOLDER RANKS: writes a pipeline job's recordings, in which rank RANKS / 3 is slow.

#include "tests/sim/simulated_recordings.h"

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  const int ranks = std::stoi(arguments[2]);
  const std::string text = fmt::format(
      "hardware: {{jitter: 3%}}\n"
      "jobs: [{{name: job, iterations: 20, parallel: {{pp: 8, dp: {}}}, batch: {{global: {}}}, compute: "
      "{{forward: 20ms}}, "
      "activation: 10MB, gradients: {{size: 400MB, bucket: 100MB}}, stragglers: [{{rank: {}, slowdown: "
      "20%}}]}}]",
      ranks / 8, 2 * ranks, ranks / 3);
  const echelon::Scenario scenario = echelon::parse_scenario(text, "job", {{}, echelon::BitRate{400e9}});
  echelon::testing::SimulatedRecordings(scenario).write(arguments[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
