#pragma once

#include <algorithm>
#include <vector>

#include "sim/network/flow_solver.h"

namespace echelon::sim {

/// At most one time for each small integer id, earliest first. A 4-ary heap in one array: times
/// move both ways at every event, which the node-based mutable heaps of Boost do far more slowly.
class TimeQueue {
 public:
  double earliest() const { return heap_.empty() ? kInfinity : heap_[0].time; }
  double time_of(std::uint32_t id) const { return holds(id) ? heap_[position_[id]].time : kInfinity; }

  /// Takes out everything that is due, by ascending id. Large runs have thousands of events at one
  /// instant, and visiting them in the order of their memory is several times faster.
  void take_due(double time, std::vector<std::uint32_t>& ids) {
    ids.clear();
    while (earliest() <= time) {
      position_[ids.emplace_back(heap_[0].id)] = kNone;
      const Entry last = heap_.back();
      heap_.pop_back();
      if (!heap_.empty()) sink(0, last);
    }
    if (ids.size() > 1) std::sort(ids.begin(), ids.end());
  }

  void set(std::uint32_t id, double time) {
    if (id >= position_.size()) position_.resize(std::max<std::size_t>(id + 1, 2 * position_.size()), kNone);
    if (!holds(id)) {
      heap_.emplace_back();
      rise(heap_.size() - 1, {time, id});
    } else if (time < heap_[position_[id]].time) {
      rise(position_[id], {time, id});
    } else {
      sink(position_[id], {time, id});
    }
  }

 private:
  struct Entry {
    double time;
    std::uint32_t id;
  };

  bool holds(std::uint32_t id) const { return id < position_.size() && position_[id] != kNone; }

  void put(std::size_t at, Entry entry) {
    heap_[at] = entry;
    position_[entry.id] = static_cast<std::uint32_t>(at);
  }

  void rise(std::size_t at, Entry entry) {
    for (; at > 0 && entry.time < heap_[(at - 1) / 4].time; at = (at - 1) / 4) put(at, heap_[(at - 1) / 4]);
    put(at, entry);
  }

  void sink(std::size_t at, Entry entry) {
    for (std::size_t first = 4 * at + 1; first < heap_.size(); first = 4 * at + 1) {
      std::size_t least = first;
      for (std::size_t child = first + 1; child < std::min(first + 4, heap_.size()); ++child)
        least = heap_[child].time < heap_[least].time ? child : least;
      if (entry.time <= heap_[least].time) break;
      put(at, heap_[least]);
      at = least;
    }
    put(at, entry);
  }

  std::vector<Entry> heap_;
  std::vector<std::uint32_t> position_;
};

}  // namespace echelon::sim
