#include "workload/trace/recorded_iteration.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/median.h"
#include "scheduler/learn/cursor.h"

namespace echelon {
namespace {

using Calls = std::span<const Recording::Call>;

/// The stretch of a recording that repeats.
struct Run {
  Calls calls;
  std::size_t period = 0;

  std::size_t iterations() const { return period > 0 ? calls.size() / period : 0; }
  Calls iteration(std::size_t number) const { return calls.subspan(number * period, period); }
};

double end_of(Calls calls) {
  double end = 0;
  for (const Recording::Call& call : calls)
    end = std::max(end, call.timing.end < Timing::kNever ? call.timing.end : 0);
  return end;
}

/// A recording may end in anything, so repetitions are sought back from several places.
Repetition longest_repetition(Calls calls, Signature OperationSignature::*which) {
  constexpr std::size_t kPlaces = 8;
  std::vector<Signature> signatures;
  signatures.reserve(calls.size());
  for (const Recording::Call& call : calls)
    signatures.push_back(
        OperationSignature::of(call.communicator, call.operation, call.peer, call.size, call.is_marked).*
        which);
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
      choose_iterations(longest_repetition(calls, &OperationSignature::whole),
                        longest_repetition(calls, &OperationSignature::shape),
                        [&](std::size_t index) { return calls[index].is_marked; });
  const Run run{calls.subspan(first, repetition.end - first), repetition.period};
  return 4 * run.calls.size() >= calls.size() && run.iterations() >= 2 ? run : Run{};
}

/// One rank's calls may repeat several times in another's iteration.
void agree_on_the_period(std::vector<Run>& runs) {
  const auto length_of = [](const Run& run) {
    return (end_of(run.iteration(run.iterations() - 1)) - end_of(run.iteration(0))) /
           static_cast<double>(run.iterations() - 1);
  };
  double longest = 0;
  for (const Run& run : runs) longest = std::max(longest, length_of(run));
  for (Run& run : runs) {
    if (length_of(run) > 0)
      run.period *= std::llround(std::min(longest / length_of(run), static_cast<double>(run.iterations())));
  }
}

}  // namespace

Seconds iteration_length(const Recording& recording) {
  const Run run = run_in(recording.calls);
  std::vector<double> lengths;
  for (std::size_t number = 1; number < run.iterations(); ++number)
    lengths.push_back(end_of(run.iteration(number)) - end_of(run.iteration(number - 1)));
  return Seconds{lengths.empty() ? 0 : std::max(median_of(lengths), 0.0)};
}

RecordedIteration typical_iteration(std::span<const Recording> recordings, Notes& notes) {
  std::vector<Run> runs;
  std::vector<double> origins;
  for (const Recording& recording : recordings) {
    runs.push_back(run_in(recording.calls));
    origins.push_back(1e-6 * static_cast<double>(static_cast<std::int64_t>(recording.process.origin_us -
                                                                           recordings[0].process.origin_us)));
  }
  const auto fewest_iterations = [&] {
    return std::min_element(runs.begin(), runs.end(),
                            [](const Run& a, const Run& b) { return a.iterations() < b.iterations(); })
        ->iterations();
  };
  if (fewest_iterations() >= 2) agree_on_the_period(runs);
  const std::size_t iterations = fewest_iterations();
  const auto end_of_iteration = [&](std::size_t iteration) {
    double end = -Timing::kNever;
    for (std::size_t index = 0; index < runs.size(); ++index)
      end = std::max(end, origins[index] + end_of(runs[index].iteration(iteration)));
    return end;
  };

  std::size_t chosen = 0;
  double start = Timing::kNever;
  if (iterations >= 2) {
    std::vector<std::pair<double, std::size_t>> lengths;
    for (std::size_t iteration = 1; iteration < iterations; ++iteration)
      lengths.emplace_back(end_of_iteration(iteration) - end_of_iteration(iteration - 1), iteration);
    std::sort(lengths.begin(), lengths.end());
    chosen = lengths[(lengths.size() - 1) / 2].second;
    start = end_of_iteration(chosen - 1);
    notes.say(fmt::format("Of {} iterations, number {} has the median length and is replayed.", iterations,
                          chosen + 1));
  } else {
    notes.say("No iteration repeats on every rank, so the whole recording is replayed as one.");
    for (std::size_t index = 0; index < runs.size(); ++index) {
      runs[index] = {recordings[index].calls, recordings[index].calls.size()};
      for (const Recording::Call& call : runs[index].calls)
        start = std::min(start, origins[index] + call.timing.first());
    }
    if (start == Timing::kNever) start = 0;
  }

  RecordedIteration iteration{{}, Seconds{end_of_iteration(chosen) - start}};
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const Calls calls = runs[index].iteration(chosen);
    for (Recording::Call& call : iteration.calls.emplace_back(calls.begin(), calls.end())) {
      call.timing.ready += origins[index] - start;
      call.timing.end += origins[index] - start;
    }
  }
  return iteration;
}

}  // namespace echelon
