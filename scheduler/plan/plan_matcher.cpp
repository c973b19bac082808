#include "scheduler/plan/plan_matcher.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/text.h"

namespace echelon {
namespace {

/// Frameworks pad buffers, and a description's sizes are estimates.
bool fits(const PlanMatcher::Step& step, const SeenOperation& operation) {
  const auto [smaller, larger] = std::minmax(step.size.count, operation.size.count);
  return step.kind == operation.kind && larger - smaller <= larger / 16;
}

bool same_treatment(const PlanMatcher::Step& a, const PlanMatcher::Step& b) {
  return a.size == b.size && a.deadline == b.deadline && a.traffic_class == b.traffic_class;
}

int index_of(const std::vector<int>& ranks, int rank) {
  const auto found = std::find(ranks.begin(), ranks.end(), rank);
  return found == ranks.end() ? -1 : static_cast<int>(found - ranks.begin());
}

/// Keeps the candidates that pass, unless none does.
template <typename T, typename Test>
void prefer(std::vector<T>& candidates, Test test) {
  if (std::any_of(candidates.begin(), candidates.end(), test)) std::erase_if(candidates, std::not_fn(test));
}

/// Which step is next, if the `earlier` operations like this one were whole iterations and a part of this
/// one.
std::size_t step_after(std::uint32_t earlier, const std::vector<PlanMatcher::Step>& steps,
                       const SeenOperation& operation) {
  std::vector<std::size_t> alike;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (fits(steps[index], operation)) alike.push_back(index);
  }
  if (earlier > 0) prefer(alike, [&](std::size_t index) { return steps[index].size == operation.size; });
  return alike.at(earlier % alike.size());
}

}  // namespace

PlanMatcher::PlanMatcher(const JobPlan& plan, int global_rank, bool is_mid_run)
    : is_mid_run_(is_mid_run), span_(plan.iteration) {
  std::vector<int> local_ranks;
  local_ranks.reserve(plan.communicators.size());
  for (const PlannedCommunicator& communicator : plan.communicators) {
    local_ranks.push_back(index_of(communicator.ranks, global_rank));
  }
  std::map<std::pair<std::size_t, int>, std::size_t> slots;
  for (std::uint32_t position = 0; position < plan.transfers.size(); ++position) {
    const PlannedTransfer& transfer = plan.transfers[position];
    span_ = std::max(span_, plan.deadline(transfer));
    const int rank = local_ranks[transfer.communicator];
    if (rank < 0) continue;
    const PlannedCommunicator& communicator = plan.communicators[transfer.communicator];
    const int size = static_cast<int>(communicator.ranks.size());
    const auto add = [&](int peer, TransferKind kind, Bytes bytes) {
      const auto [slot, is_new] = slots.try_emplace({transfer.communicator, peer}, streams_.size());

      const bool upward = peer >= 0 && communicator.ranks[peer] > global_rank;
      if (is_new) streams_.push_back({communicator.name, size, rank, peer, upward, transfer.start});
      streams_[slot->second].steps.push_back({transfer.id, kind, bytes, plan.deadline(transfer),
                                              transfer.traffic_class, position, transfer.opens_slot});
    };

    const Bytes share{transfer.size.count / size};
    if (transfer.kind == TransferKind::send) {
      const int peer = index_of(communicator.ranks, transfer.to);
      if (transfer.from == global_rank && peer >= 0) add(peer, TransferKind::send, transfer.size);
    } else if (transfer.kind == TransferKind::alltoall) {
      for (int peer = 0; peer < size; ++peer) {
        if (peer != rank) add(peer, TransferKind::send, share);
      }
    } else {
      add(-1, transfer.kind, is_sharded(transfer.kind) ? share : transfer.size);
    }
  }
}

std::vector<PlanMatcher::Stream*> PlanMatcher::candidates_for(const SeenOperation& operation) {
  const bool is_send = operation.kind == TransferKind::send;
  const auto same_size = [&](const Stream* stream) {
    return operation.communicator_size == 0 || stream->communicator_size == operation.communicator_size;
  };
  std::vector<Stream*> candidates;
  for (Stream& stream : streams_) {
    if (stream.bound || (!is_send && !same_size(&stream))) continue;
    if (std::any_of(stream.steps.begin(), stream.steps.end(),
                    [&](const Step& step) { return fits(step, operation); })) {
      candidates.push_back(&stream);
    }
  }
  // Only at the job's start does it tell anything that an operation is the first.
  if (!is_mid_run_)
    prefer(candidates, [&](const Stream* stream) { return fits(stream->steps[0], operation); });
  // Frameworks usually number a communicator's ranks in global order, but need not.
  prefer(candidates, [&](const Stream* stream) {
    return same_size(stream) && stream->rank == operation.rank &&
           (!is_send || stream->peer == operation.peer);
  });
  prefer(candidates, [&](const Stream* stream) {
    return is_send && stream->upward == (operation.peer > operation.rank);
  });
  if (!candidates.empty() && !is_mid_run_) {
    prefer(candidates,
           [first = candidates[0]->first_use](const Stream* stream) { return stream->first_use == first; });
  }
  return candidates;
}

/// An iteration opens with what the job enqueued first, or else with the earliest step that has been matched.
void PlanMatcher::count(Step& step) {
  if (opening_ == nullptr || (is_mid_run_ && step.position < opening_->position)) opening_ = &step;
  if (opening_ == &step) {
    ++iteration_;
    steps_in_the_previous_ = std::exchange(has_repeats_, false) ? 0 : steps_;
    steps_ = 0;
  }
  has_repeats_ = std::exchange(step.matched_in, iteration_) == iteration_ || has_repeats_;
  ++steps_;
}

PlanMatcher::Result PlanMatcher::match(const SeenOperation& operation, std::uint32_t earlier) {
  const std::pair key{operation.communicator, operation.kind == TransferKind::send ? operation.peer : -1};
  auto binding = bindings_.find(key);
  if (binding == bindings_.end()) {
    const std::vector<Stream*> candidates = candidates_for(operation);
    if (candidates.empty()) return {};
    const std::vector<Step>& first = candidates[0]->steps;
    const auto interchangeable = [&](const Stream* rival) {
      return std::equal(first.begin(), first.end(), rival->steps.begin(), rival->steps.end(), same_treatment);
    };
    if (!std::all_of(candidates.begin(), candidates.end(), interchangeable)) {
      bindings_[key] = nullptr;
      std::vector<std::string> names;
      names.reserve(candidates.size());
      for (const Stream* rival : candidates) names.push_back(quote(rival->communicator));
      return {.ambiguity = join(names, " or ")};
    }
    candidates[0]->bound = true;
    candidates[0]->next = step_after(earlier, first, operation);
    binding = bindings_.emplace(key, candidates[0]).first;
  }

  Stream* stream = binding->second;
  if (stream == nullptr) return {};
  // Skipping ahead recovers from a step that the job left out; an extra operation fits no step.
  for (std::size_t skipped = 0; skipped < stream->steps.size(); ++skipped) {
    const std::size_t index = (stream->next + skipped) % stream->steps.size();
    if (!fits(stream->steps[index], operation)) continue;
    stream->next = index + 1;
    count(stream->steps[index]);
    return {.step = &stream->steps[index]};
  }
  return {};
}

void PlanMatcher::forget(CommunicatorId communicator) {
  std::erase_if(bindings_, [&](const auto& binding) {
    if (binding.first.first != communicator) return false;
    if (binding.second != nullptr) binding.second->bound = false;
    return true;
  });
}

}  // namespace echelon
