#pragma once

#include <boost/heap/d_ary_heap.hpp>
#include <cmath>
#include <limits>

#include "base/hash.h"
#include "base/units.h"

namespace echelon::sim {

/// A byte at 800 Gbit/s takes ten.
using Picoseconds = std::int64_t;
constexpr Picoseconds kNever = std::numeric_limits<Picoseconds>::max();

inline Picoseconds picoseconds_of(Seconds time) { return std::llround(time.count() * 1e12); }
inline double seconds_of(Picoseconds time) { return static_cast<double>(time) * 1e-12; }

class EventHandler {
 public:
  virtual void on_event(int kind, std::uint64_t value) = 0;

 protected:
  ~EventHandler() = default;
};

/// The packet model's clock, and its one source of chance. Events cannot be withdrawn, so their handlers last
/// as long as the queue runs. Those of one instant come as they were added, so an idle one changes nothing.
class EventQueue {
 public:
  explicit EventQueue(std::uint64_t seed) : seed_(seed) {}

  Picoseconds now() const { return now_; }
  /// As the plugin's classes take it.
  Nanoseconds clock() const { return std::chrono::hours(1) + Nanoseconds{now_ / 1000}; }
  Picoseconds next() const { return heap_.empty() ? kNever : heap_.top().time; }

  /// `kind` is below 16.
  void add(Picoseconds time, EventHandler& handler, int kind = 0, std::uint64_t value = 0) {
    heap_.push({time, added_++, &handler, value << kKindBits | kind});
  }
  void run_next() {
    const Event event = heap_.top();
    heap_.pop();
    now_ = event.time;
    event.handler->on_event(static_cast<int>(event.word % (1 << kKindBits)), event.word >> kKindBits);
  }
  /// No event may be due before then.
  void move_to(Picoseconds time) { now_ = std::max(now_, time); }

  std::uint64_t draw() { return mix(seed_, ++draws_); }
  bool happens(double chance) { return uniform_from(draw()) < chance; }

 private:
  static constexpr int kKindBits = 4;

  struct Event {
    Picoseconds time;
    std::uint64_t number;
    EventHandler* handler;
    std::uint64_t word;

    bool operator<(const Event& other) const {
      return time != other.time ? time > other.time : number > other.number;
    }
  };

  boost::heap::d_ary_heap<Event, boost::heap::arity<4>> heap_;
  Picoseconds now_ = 0;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  std::uint64_t added_ = 0;
};

}  // namespace echelon::sim
