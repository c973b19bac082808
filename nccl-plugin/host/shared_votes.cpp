#include "nccl-plugin/host/shared_votes.h"

#include <utility>

#include "base/input_error.h"

namespace echelon::plugin {

void SharedVotes::join(const Settings& settings, const std::string& job) {
  if (job.empty() || std::exchange(has_tried_, true)) return;
  try {
    shared_.emplace(SharedTable::join(SharedFolder(settings), job, settings.host + "/votes"));
    shared_->table.present->fetch_or(1U << shared_->slot);
  } catch (const InputError&) {  // The net half has said why.
  }
}

void SharedVotes::exchange(Votes& votes) {
  if (!shared_) return;
  shared_->table.for_each_process([&](const GateTable::Process& process) {
    if (&process != &shared_->table.processes[shared_->slot]) votes.hear(*process.vote);
  });
  shared_->table.processes[shared_->slot].vote.set(votes.word());
}

}  // namespace echelon::plugin
