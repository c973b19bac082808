#include "sim/trace/recording_laps.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "scheduler/learn/follower.h"

namespace echelon::sim {
namespace {

using Calls = std::span<const Recording::Call>;

/// The stretch of a recording that repeats.
struct Run {
  Calls calls;
  std::size_t period = 0;

  std::size_t laps() const { return period > 0 ? calls.size() / period : 0; }
  Calls lap(std::size_t number) const { return calls.subspan(number * period, period); }
};

double end_of(Calls calls) {
  double end = 0;
  for (const Recording::Call& call : calls)
    end = std::max(end, call.timing.end < Timing::kNever ? call.timing.end : 0);
  return end;
}

/// A recording may end in anything, so repetitions are sought back from several places.
Repetition longest_repetition(Calls calls, Signature Sighting::*which) {
  constexpr std::size_t kPlaces = 8;
  std::vector<Signature> signatures;
  signatures.reserve(calls.size());
  for (const Recording::Call& call : calls)
    signatures.push_back(
        Sighting::of(call.communicator, call.operation, call.peer, call.size, call.is_marked).*which);
  Repetition best;
  for (std::size_t place = kPlaces; place > 0; --place) {
    std::size_t end = calls.size() * place / kPlaces;
    const Repetition found = find_repetition(std::span(signatures).first(end), end);
    const std::size_t period = found.period;
    const std::size_t first = end - found.run;
    while (period > 0 && end < calls.size() && signatures[end] == signatures[end - period]) ++end;
    if (end - first > best.run) best = {period, end - first, end};
  }
  return best;
}

Run run_in(Calls calls) {
  const auto [repetition, has_sizes, first] =
      choose_laps(longest_repetition(calls, &Sighting::whole), longest_repetition(calls, &Sighting::shape),
                  [&](std::size_t index) { return calls[index].is_marked; });
  const Run run{calls.subspan(first, repetition.end - first), repetition.period};
  return 4 * run.calls.size() >= calls.size() && run.laps() >= 2 ? run : Run{};
}

/// One rank's calls may repeat several times in another's iteration.
void agree_on_the_period(std::vector<Run>& runs) {
  const auto length_of = [](const Run& run) {
    return (end_of(run.lap(run.laps() - 1)) - end_of(run.lap(0))) / static_cast<double>(run.laps() - 1);
  };
  double longest = 0;
  for (const Run& run : runs) longest = std::max(longest, length_of(run));
  for (Run& run : runs) {
    if (length_of(run) > 0)
      run.period *= std::llround(std::min(longest / length_of(run), static_cast<double>(run.laps())));
  }
}

}  // namespace

RecordedLap typical_lap(std::span<const Recording> recordings, Notes& notes) {
  std::vector<Run> runs;
  std::vector<double> origins;
  for (const Recording& recording : recordings) {
    runs.push_back(run_in(recording.calls));
    origins.push_back(1e-6 * static_cast<double>(static_cast<std::int64_t>(recording.process.origin_us -
                                                                           recordings[0].process.origin_us)));
  }
  const auto fewest_laps = [&] {
    return std::min_element(runs.begin(), runs.end(),
                            [](const Run& a, const Run& b) { return a.laps() < b.laps(); })
        ->laps();
  };
  if (fewest_laps() >= 2) agree_on_the_period(runs);
  const std::size_t laps = fewest_laps();
  const auto end_of_lap = [&](std::size_t lap) {
    double end = -Timing::kNever;
    for (std::size_t index = 0; index < runs.size(); ++index)
      end = std::max(end, origins[index] + end_of(runs[index].lap(lap)));
    return end;
  };

  std::size_t chosen = 0;
  double start = Timing::kNever;
  if (laps >= 2) {
    std::vector<std::pair<double, std::size_t>> lengths;
    for (std::size_t lap = 1; lap < laps; ++lap)
      lengths.emplace_back(end_of_lap(lap) - end_of_lap(lap - 1), lap);
    std::sort(lengths.begin(), lengths.end());
    chosen = lengths[(lengths.size() - 1) / 2].second;
    start = end_of_lap(chosen - 1);
    notes.say(
        fmt::format("Of {} iterations, number {} has the median length and is replayed.", laps, chosen + 1));
  } else {
    notes.say("No iteration repeats on every rank, so the whole recording is replayed as one.");
    for (std::size_t index = 0; index < runs.size(); ++index) {
      runs[index] = {recordings[index].calls, recordings[index].calls.size()};
      for (const Recording::Call& call : runs[index].calls)
        start = std::min(start, origins[index] + call.timing.first());
    }
    if (start == Timing::kNever) start = 0;
  }

  RecordedLap lap{{}, Seconds{end_of_lap(chosen) - start}};
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const Calls calls = runs[index].lap(chosen);
    for (Recording::Call& call : lap.calls.emplace_back(calls.begin(), calls.end())) {
      call.timing.ready += origins[index] - start;
      call.timing.end += origins[index] - start;
    }
  }
  return lap;
}

}  // namespace echelon::sim
