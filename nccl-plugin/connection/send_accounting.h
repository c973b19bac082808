#pragma once

#include "nccl-plugin/attribution/tagger.h"
#include "nccl-plugin/connection/nics.h"

namespace echelon::plugin {

/// What a sending end does for each send whatever its wire: it finds the tag, keeps the job's turn and pace,
/// and counts. It logs the totals at its end.
class SendAccounting {
 public:
  using Found = Tagger::Found;

  SendAccounting(Nic& nic, Tagger& tagger, const Settings& settings, std::string peer)
      : nic_(nic), tagger_(tagger), log_sends_(settings.log_sends), peer_(std::move(peer)) {}
  SendAccounting(const SendAccounting&) = delete;
  ~SendAccounting();

  /// Call first, so that a declined send leaves no announcement behind for the next one to find.
  Found identify(void* step) {
    const Found found = tagger_.find_send(step);
    if (found.progress != nullptr) found.progress->on_ready();
    return found;
  }
  bool is_due(const Tag& tag) {
    return !tagger_.is_early(tag) && (!tag.is_throttled || tagger_.throttle().admits(nic_.paced_until));
  }
  bool is_gated(const Tag& tag) { return tag.source != Source::off && nic_.gate.contested(); }

  void on_accepted(const Found& found, std::size_t size) {
    ++sends_;
    bytes_ += size;
    if (found.tag.communicator != kUnknownCommunicator || log_sends_) count_tagged(found, size);
  }
  void on_held(Nanoseconds time) {
    if (!held_since_) held_since_ = time;
  }
  void on_granted(Progress* progress, Nanoseconds time);
  void on_finished(const Tag& tag) {
    if (tag.is_throttled) tagger_.throttle().on_finished();
  }

 private:
  void count_tagged(const Found& found, std::size_t size);

  Nic& nic_;
  Tagger& tagger_;
  const bool log_sends_;
  const std::string peer_;
  std::optional<Nanoseconds> held_since_;

  std::uint64_t sends_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t attributed_ = 0;
  std::uint64_t planned_ = 0;
  std::uint64_t gated_chunks_ = 0;
  std::uint64_t learned_ = 0;
};

}  // namespace echelon::plugin
