#pragma once

#include "nccl-plugin/attribution/tagger.h"
#include "nccl-plugin/connection/nics.h"
#include "nccl-plugin/telemetry/send_timer.h"
#include "scheduler/paths/path_set.h"

namespace echelon::plugin {

/// What a sending end does for each send whatever its wire: it finds the tag, keeps the job's time slots,
/// and counts. It logs the totals at its end.
class SendAccounting {
 public:
  using Found = Tagger::Found;

  /// `paths` may be null.
  SendAccounting(Gate& gate, Tagger& tagger, const Settings& settings, Wire& wire, NicPaths* paths)
      : gate_(gate),
        tagger_(tagger),
        wire_(wire),
        meter_(*wire.meter),
        paths_(paths),
        log_sends_(settings.log_sends),
        least_timed_(wire.meters_itself() ? SIZE_MAX : PathSet::kSustainedBytes) {}
  SendAccounting(const SendAccounting&) = delete;
  ~SendAccounting();

  /// Call first, so that a declined send leaves no announcement behind for the next one to find.
  Found identify(void* step) {
    const Found found = tagger_.find_send(step);
    if (found.progress != nullptr) found.progress->on_ready();
    return found;
  }
  bool is_due(const Tag& tag) { return !tagger_.is_early(tag); }
  bool is_gated(const Tag& tag) { return tag.source != Source::off && gate_.contested(); }

  void on_accepted(const Found& found, std::size_t size) {
    ++sends_;
    LinkMeter::add(meter_.sent, size);
    if (size >= least_timed_) timer_.on_accepted(size);
    if (found.tag.communicator != kUnknownCommunicator || log_sends_) count_tagged(found, size);
  }
  void on_done(std::size_t size) {
    if (size >= least_timed_) timer_.on_done(size);
  }
  void on_held(Nanoseconds time) {
    if (!held_since_) held_since_ = time;
    timer_.on_held();
  }
  void on_granted(Progress* progress, Nanoseconds time);

 private:
  void count_tagged(const Found& found, std::size_t size);

  Gate& gate_;
  Tagger& tagger_;
  Wire& wire_;
  LinkMeter& meter_;
  NicPaths* const paths_;
  const bool log_sends_;
  const std::size_t least_timed_;  // A small send's time is all round trip.
  SendTimer timer_{meter_};
  std::optional<Nanoseconds> held_since_;

  std::uint64_t sends_ = 0;
  std::uint64_t attributed_ = 0;
  std::uint64_t planned_ = 0;
  std::uint64_t gated_chunks_ = 0;
  std::uint64_t learned_ = 0;
};

}  // namespace echelon::plugin
