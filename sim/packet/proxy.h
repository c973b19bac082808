#pragma once

#include <vector>

#include "sim/packet/event_queue.h"
#include "workload/topology/fabric_rules.h"

namespace echelon::sim {

/// One GPU's proxy thread, which passes over its connections again and again. Passes that could find nothing
/// are not simulated.
class Proxy final : private EventHandler {
 public:
  class Polled {
   public:
    /// True if it wants the next pass too.
    virtual bool poll() = 0;

   protected:
    ~Polled() = default;

   private:
    friend class Proxy;
    bool is_listed_ = false;
  };

  Proxy(const ProxyRules& rules, EventQueue& events) : rules_(rules), events_(events), seed_(events.draw()) {}

  /// When it will see what happens now.
  Picoseconds next_pass() {
    if (passes_at_ <= events_.now()) pass_after(uniform_from(events_.draw()) * rules_.period);
    return passes_at_;
  }

  void on_posted() { ++posted_; }

  void wake(Polled& polled) {
    if (std::exchange(polled.is_listed_, true)) return;
    listed_.push_back(&polled);
    if (!std::exchange(will_pass_, true)) events_.add(next_pass(), *this);
  }

 private:
  /// It pauses once in each `pause_every`, at a random time.
  void pass_after(Seconds time) {
    passes_at_ = events_.now() + picoseconds_of(time) + 1;
    if (rules_.pause == Seconds{0}) return;
    const Picoseconds every = picoseconds_of(rules_.pause_every);
    const Picoseconds pause = picoseconds_of(rules_.pause);
    const Picoseconds turn = passes_at_ / every;
    const Picoseconds from = turn * every + static_cast<Picoseconds>(mix(seed_, turn) % (every - pause + 1));
    if (passes_at_ >= from) passes_at_ = std::max(passes_at_, from + pause);
  }

  void on_event(int /*kind*/, std::uint64_t /*value*/) override {
    polling_.swap(listed_);
    listed_.clear();
    for (Polled* polled : polling_) {
      polled->is_listed_ = false;
      if (polled->poll()) wake(*polled);
    }
    pass_after((1 + rules_.jitter * bell_from(events_.draw())) * rules_.period +
               std::exchange(posted_, 0) * rules_.post);
    will_pass_ = !listed_.empty();
    if (will_pass_) events_.add(passes_at_, *this);
  }

  const ProxyRules& rules_;
  EventQueue& events_;
  std::uint64_t seed_;
  std::vector<Polled*> listed_;  // For the next pass.
  std::vector<Polled*> polling_;
  bool will_pass_ = false;
  Picoseconds passes_at_ = 0;
  int posted_ = 0;  // In this pass.
};

}  // namespace echelon::sim
