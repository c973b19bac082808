#pragma once

#include <map>

#include "nccl-plugin/transport/verbs/endpoint.h"
#include "nccl-plugin/transport/wire.h"

namespace echelon::plugin {

/// The sender's part in opening, closing and replacing queue pairs; records.h has the protocol. A path is
/// given up only for a spare that has been seen to work.
class PathKeeper {
 public:
  /// What it asks of the wire.
  class Owner {
   public:
    virtual PathSet& paths_of(std::size_t lane) = 0;
    /// The size of the oldest chunk that waits for the path, if any does.
    virtual std::optional<std::uint32_t> oldest_on(const Path& path) const = 0;
    /// The path is new. The last `missing` immediates of the one before it did not arrive.
    virtual void resend(Path& path, std::uint32_t missing) = 0;
    /// Whether the peer's kernel has taken all control messages, as it does for a process that is stopped.
    virtual bool reaches_the_peer() = 0;

   protected:
    ~Owner() = default;
  };

  /// Marks a write of no bytes, which only shows that its path works.
  static constexpr std::uint64_t kProbe = UINT32_MAX;
  static void probe(Path& path);

  PathKeeper(Owner& owner, Endpoint& end, Wire& wire, const VerbsSettings& settings,
             std::span<const Marking> markings, Path::Depth depth)
      : owner_(owner),
        end_(end),
        control_messages_(wire.control_messages),
        in_use_(wire.in_use),
        settings_(settings),
        markings_(markings),
        depth_(depth) {}

  /// Throws once a path has failed for longer than the transport would have tried.
  void tend(Nanoseconds now);

 private:
  enum class Need : std::uint8_t { none, open, fail_over, go_home, rehash };

  struct Spare {
    std::unique_ptr<Path> path;
    std::optional<Nanoseconds> probed_at;  // Empty until the receiver has answered.
  };

  /// The place of one path in one lane.
  struct Place {
    std::size_t lane;
    std::size_t index;
    int unanswered = 0;  // Requests for spares, also for those that have since been dropped.
    Need need = Need::none;
    std::map<std::uint32_t, Spare> spares;  // By serial.
    std::uint32_t assigned = 0;             // The serial of a spare that is taking the place.
    Nanoseconds reached_at{0};              // While it does, the latest time that the peer was in reach.
    Nanoseconds next_round{0};
    int rounds = 0;
    std::size_t next_route = 0;

    std::uint32_t completed = 0;
    std::optional<Nanoseconds> silent_since;
    std::optional<Nanoseconds> stuck_since;  // It has had chunks, and finished none.
    std::optional<Nanoseconds> failed_at;
    int fruitless_replacements = 0;
  };

  Place& place_of(std::size_t lane, std::size_t index);
  void hear(const PathMessage& message, Nanoseconds now);
  bool connect_and_probe(Path& spare, const PathMessage& answer);
  void finish_assigning(Place& place, std::uint32_t arrivals, Nanoseconds now);
  Need need_of(Place& place, const Path& path, Nanoseconds now) const;
  void give_up_in_the_end(Place& place, const Path& path, Nanoseconds now) const;
  void await_the_receiver(Place& place, Nanoseconds now);
  void look_after(Place& place, Nanoseconds now);
  void make_spares(Place& place, Nanoseconds now);
  bool works(Place& place, Spare& spare, Nanoseconds now) const;
  void drop_spare(Place& place, std::uint32_t serial);
  void drop_spares(Place& place, Nanoseconds probed_before = Nanoseconds::max());
  std::size_t routes() const { return std::max<std::size_t>(end_.rails(), end_.theirs.rails); }

  Owner& owner_;
  Endpoint& end_;
  ControlMessages& control_messages_;
  SpinLock& in_use_;  // Let go while a queue pair is made, connected or destroyed, which takes milliseconds.
  const VerbsSettings& settings_;
  const std::span<const Marking> markings_;
  const Path::Depth depth_;
  std::map<std::size_t, Place> places_;
  std::uint32_t last_serial_ = 0;
  std::vector<std::unique_ptr<Path>> to_destroy_;
};

}  // namespace echelon::plugin
