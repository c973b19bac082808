#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "nccl-plugin/verbs/port.h"
#include "scheduler/plan/plan.h"

namespace echelon::plugin {

/// What each end tells the other over the set-up socket.
struct Introduction {
  std::array<std::uint8_t, 16> gid{};
  std::array<std::uint32_t, kMostTrafficClasses> queue_pairs{};
  std::uint64_t size_table = 0;  ///< The receiver's table of long messages' sizes.
  std::uint32_t size_table_key = 0;
  std::uint16_t lid = 0;
  std::uint8_t mtu = 0;
  std::uint8_t is_roce = 0;
  std::uint8_t lanes = 0;
  Marking top_marking;  ///< The sender's, which the receiver's credits and acknowledgements take.
  std::array<std::uint8_t, 5> reserved{};
};
static_assert(std::has_unique_object_representations_v<Introduction>);

/// One end of a connection: an RC queue pair per lane on one completion queue, and the set-up
/// socket. That socket stays open, because an idle queue pair never learns that its peer has died.
/// If it breaks without being closed, empty writes take over as heartbeats.
class QueuePairs {
 public:
  struct Depths {
    std::uint32_t sends;
    std::uint32_t receives;
  };

  QueuePairs(Socket socket, std::shared_ptr<Domain> domain, const Port& port, const VerbsSettings& settings);

  /// Creates the queue pairs, ready for receives to be posted, and describes them.
  Introduction create(int lanes, Depths depths);
  /// False means "call again".
  bool connect(const Introduction& peer, std::span<const Marking> markings);

  void post_send(int lane, ibv_send_wr& first) const;
  void post_receive(int lane, std::uint64_t id, std::span<std::byte> buffer = {},
                    std::uint32_t key = 0) const;

  /// Passes each successful completion to `handle`. Throws for a failed one or a lost peer.
  template <typename Handler>
  void poll(Handler handle) {
    std::array<ibv_wc, 32> completions;
    const int count = ibv_poll_cq(completions_.get(), completions.size(), completions.data());
    if (count < 0) throw system_failure("poll a completion queue", EIO);
    for (int i = 0; i < count; ++i) {
      if (completions[i].status != IBV_WC_SUCCESS) throw failure_of(completions[i]);
      if (completions[i].wr_id == kHeartbeat) {
        heartbeat_pending_ = false;
      } else {
        handle(completions[i]);
      }
    }
    if (count == 0) watch_peer();
  }

  void abort() noexcept;
  Socket& socket() { return socket_; }
  const std::string& peer() const { return socket_.peer(); }
  bool routes_adaptively() const { return settings_.adaptive_routing.value_or(!port_.is_roce()); }
  Domain& domain() const { return *domain_; }

 private:
  static constexpr std::uint64_t kHeartbeat = ~std::uint64_t{0};

  bool modify(const QueuePair& pair, ibv_qp_attr attributes, int mask);
  Failure failure_of(const ibv_wc& completion) const;
  void watch_peer();

  Socket socket_;
  std::shared_ptr<Domain> domain_;
  const Port& port_;
  const VerbsSettings& settings_;
  CompletionQueue completions_;  // Destroyed after the queue pairs.
  std::vector<QueuePair> pairs_;
  std::size_t connected_lanes_ = 0;
  int address_timeouts_ = 0;
  Nanoseconds next_watch_{0};
  bool socket_broken_ = false;
  bool heartbeat_pending_ = false;
};

}  // namespace echelon::plugin
