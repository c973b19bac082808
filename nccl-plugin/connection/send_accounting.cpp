#include "nccl-plugin/connection/send_accounting.h"

#include <fmt/core.h>

#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

SendAccounting::~SendAccounting() {
  if (sends_ == 0) return;
  log_info(fmt::format(
      "closed connection to {}: sends={} bytes={} attributed={} planned={} gated_chunks={} learned={}",
      wire_.peer(), sends_, meter_.sent.load(), attributed_, planned_, gated_chunks_, learned_));
}

void SendAccounting::count_tagged(const Found& found, std::size_t size) {
  const Tag& tag = found.tag;

  if (found.progress != nullptr)
    found.progress->sent.fetch_add(static_cast<std::int64_t>(size), Progress::kRelaxed);
  if (tag.attributed()) {
    ++attributed_;
    wire_.latest_operation.set(tag);
    meter_.communicator_hash.store(tag.hash, std::memory_order_relaxed);
    if (paths_ != nullptr) {
      paths_->keep_to_one_path(tag.is_baseline, tagger_.votes().bars_paths());
      paths_->set_pair(tag.is_in_an_odd_pair);
    }
  }
  planned_ += tag.position >= 0 ? 1 : 0;
  learned_ += tag.source == Source::learned ? 1 : 0;
  if (!log_sends_) return;
  log_info(
      fmt::format("send bytes={} communicator={} operation={} number={} position={} role={} class={} "
                  "source={} urgency={}",
                  size, tag.communicator, name_of(tag.operation), tag.number, tag.position, name_of(tag.role),
                  tag.traffic_class, name_of(tag.source), tag.deadline.value));
}

void SendAccounting::on_granted(Progress* progress, Nanoseconds time) {
  if (held_since_ && progress != nullptr)
    progress->held.fetch_add((time - *held_since_).count(), Progress::kRelaxed);
  held_since_.reset();
  ++gated_chunks_;
}

}  // namespace echelon::plugin
