#include "workload/trace/job_size.h"

#include <fmt/core.h>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon {

int JobSize::choose(const TraceOptions& options, const std::string& file, Notes& notes) const {
  if (stated && options.ranks && stated != options.ranks)
    throw InputError({file}, fmt::format("has {}, and cannot be replayed on {}", counted(*stated, "rank"),
                                         *options.ranks));
  int ranks = stated ? *stated : options.ranks.value_or(least);
  if (!stated && !options.ranks && !may_be_whole) {
    ranks = std::max(options.assumed_ranks, least) / multiple * multiple;
    notes.say(fmt::format("The trace does not say how many ranks the job has, so {} are assumed (--ranks).",
                          ranks));
  }
  if (ranks < least || ranks > kMostRanks)
    throw InputError({file}, fmt::format("needs from {} to {} ranks, not {}", least, kMostRanks, ranks));
  if (ranks % multiple != 0)
    throw InputError({file},
                     fmt::format("needs a multiple of {} ranks for its groups, not {}", multiple, ranks));
  return ranks;
}

}  // namespace echelon
