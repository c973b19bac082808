#pragma once

#include <boost/container/small_vector.hpp>

#include "scheduler/gate/gate.h"
#include "sim/packet/lane.h"
#include "sim/packet/proxy.h"

namespace echelon::sim {

class Channel;

/// What one operation sends through one channel, as equal messages but for the last.
struct MessageStream {
  class Owner {
   public:
    virtual void on_received(std::uint32_t bytes) = 0;

   protected:
    ~Owner() = default;
  };

  Owner* owner = nullptr;
  Channel* channel = nullptr;
  std::uint64_t bytes = 0;
  std::uint32_t message_bytes = 0;
  int steps = 1;  ///< Of NCCL's eight, for each message.
  int traffic_class = 0;
  Priority priority;
  bool is_ordered = false;  ///< Otherwise it passes the gate.
  bool bars_paths = false;

  /// It passes on what these bring, and may be `lead` messages ahead of them.
  boost::container::small_vector<const MessageStream*, 1> sources;
  boost::container::small_vector<const MessageStream*, 1> dependents;
  std::uint64_t lead = 0;

  std::uint64_t sent = 0;  ///< In messages.
  std::uint64_t received = 0;

  std::uint64_t messages() const { return (bytes + message_bytes - 1) / message_bytes; }
  /// Whether its next message has come from its sources, and its dependents have left room for it.
  bool is_ready() const;
};

/// One of NCCL's connections, at both ends. A message takes steps of the sender's buffer until it is
/// acknowledged, and of the receiver's until the credit for them is back. Messages go in order: through the
/// plugin's own gate while that is contested, and otherwise whole.
class Channel final : public Proxy::Polled, private EventHandler, private Lane::Owner {
 public:
  static constexpr int kSteps = 8;

  struct Place {
    Nics& nics;
    NodeIndex from;
    NodeIndex to;
    std::span<const std::uint64_t> hashes;  ///< One for each queue pair.
    Proxy& sender;
    Proxy& receiver;
    CommunicatorId communicator;
    Gate* gate;  ///< These two are null where the plugin would use none.
    NicPaths* paths;
  };

  explicit Channel(const Place& place);

  /// It must last until all of it has been received.
  void add(MessageStream& stream);
  void wake() { place_.sender.wake(*this); }

 private:
  enum Event { kSeen, kCredit };

  struct Message {
    MessageStream* stream;
    std::uint32_t bytes;
    std::uint32_t to_post;
    std::uint32_t to_arrive;
    int steps;
    int traffic_class;
    Priority priority;
    bool is_ordered;
    bool is_done = false;
  };

  struct Posted {
    Message* finishes;  // Null unless it is a message's last chunk.
    Gate::Grant grant;
  };

  struct Sending {
    Sending(const Place& place, int traffic_class, Lane::Owner& owner)
        : lane(place.nics, {place.from, place.to, 0, traffic_class}, place.hashes, place.paths, owner) {}

    Lane lane;
    boost::container::deque<Posted> posted;
  };

  bool poll() override;
  void on_arrived(std::uint64_t message, std::uint32_t bytes) override;
  void on_completion() override { wake(); }
  void on_event(int kind, std::uint64_t value) override;

  Message& message_at(std::uint64_t number) { return messages_[number % kSteps]; }
  void take_completions();
  void accept_messages();
  bool post_chunks();
  Gate::Demand demand(std::uint32_t largest_chunk);

  const Place place_;
  EventQueue& events_;
  std::optional<Gate::Connection> at_gate_;
  boost::container::small_vector<std::unique_ptr<Sending>, 1> lanes_;  // By class, once used.
  boost::container::deque<MessageStream*> streams_;

  // Counts of messages.
  std::uint64_t accepted_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t seen_ = 0;
  std::array<Message, kSteps> messages_{};
  int free_steps_ = kSteps;
  int credits_ = kSteps;
};

}  // namespace echelon::sim
