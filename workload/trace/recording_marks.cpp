#include "workload/trace/recording_marks.h"

#include <algorithm>

namespace echelon {
namespace {

bool are_alike(const Recording::Call& a, const Recording::Call& b) {
  return a.communicator == b.communicator && a.operation == b.operation && a.size == b.size &&
         a.peer == b.peer;
}

bool is_one_call_repeated(const Recording& recording, std::size_t count) {
  return recording.calls.size() >= count &&
         std::all_of(recording.calls.begin(), recording.calls.begin() + static_cast<std::ptrdiff_t>(count),
                     [&](const Recording::Call& call) {
                       return are_alike(call, recording.calls[0]) && !call.is_marked &&
                              call.timing.ready < Timing::kNever && call.timing.end < Timing::kNever;
                     });
}

}  // namespace

void mark_iterations_by_their_pauses(std::span<Recording> recordings) {
  constexpr double kStandsOut = 1.5;
  constexpr std::size_t kLeastIterations = 3;
  constexpr std::size_t kMostCalls = 64;  // In an iteration.
  constexpr std::size_t kIterationsLookedAt = 8;
  std::size_t count = SIZE_MAX;
  for (const Recording& recording : recordings) count = std::min(count, recording.calls.size());
  if (!std::all_of(recordings.begin(), recordings.end(),
                   [&](const Recording& recording) { return is_one_call_repeated(recording, count); }))
    return;
  std::vector<double> pauses(count);
  for (const Recording& recording : recordings) {
    const std::vector<Recording::Call>& calls = recording.calls;
    for (std::size_t call = 1; call < count; ++call)
      pauses[call] += std::max(calls[call].timing.ready - calls[call - 1].timing.end, 0.0);
  }

  // The latest iterations are the likeliest to be free of the job's start.
  for (std::size_t period = 2; period <= kMostCalls && kLeastIterations * period <= count; ++period) {
    const std::size_t iterations = std::min((count - 1) / period, kIterationsLookedAt);
    const auto first = pauses.end() - static_cast<std::ptrdiff_t>(iterations * period);
    const std::size_t opening = (std::max_element(first, pauses.end()) - pauses.begin()) % period;
    double least_opening = Timing::kNever;
    double longest_other = 0;
    for (std::size_t call = first - pauses.begin(); call < count; ++call) {
      if (call % period == opening) least_opening = std::min(least_opening, pauses[call]);
      if (call % period != opening) longest_other = std::max(longest_other, pauses[call]);
    }
    if (least_opening <= kStandsOut * longest_other) continue;
    for (Recording& recording : recordings) {
      for (std::size_t call = opening; call < recording.calls.size(); call += period)
        recording.calls[call].is_marked = true;
    }
    return;
  }
}

}  // namespace echelon
