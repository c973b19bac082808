#pragma once

#include <span>

#include "nccl-plugin/transport/verbs/domain.h"
#include "nccl-plugin/transport/verbs/port.h"

namespace echelon::plugin {

/// What a peer needs in order to connect to a queue pair.
struct PairAddress {
  std::uint32_t number = 0;
  ibv_ece options{};  ///< A vendor's, such as adaptive routing on RoCE. None if its id is 0.
};

CompletionQueue make_completion_queue(const Domain& domain, std::uint32_t entries);

/// An RC queue pair, ready for receives to be posted. Its queues must outlive it. Posting is thread-safe.
class ReliablePair {
 public:
  struct Queues {
    ibv_cq* sent;
    ibv_cq* received;
    std::uint32_t sends;
    std::uint32_t receives;
  };

  ReliablePair(const Domain& domain, const Port& port, const GidEntry& gid, const VerbsSettings& settings,
               Queues queues);

  PairAddress address() const;
  /// False means "call again".
  bool connect(const PortAddress& port, const PairAddress& pair, Marking marking, const std::string& peer);
  void abort() noexcept;

  /// The flag for a request of this size from host memory, which small ones carry in themselves.
  unsigned inline_flag(std::size_t size) const { return size <= most_inline_ ? IBV_SEND_INLINE : 0; }
  void post(ibv_send_wr& first) const;
  void post(ibv_recv_wr& first) const;

 private:
  int modify(ibv_qp_attr attributes, int mask) const;
  Failure refusal(int error, const std::string& peer) const;

  ibv_context* const context_;
  const Port& port_;
  const GidEntry gid_;
  const VerbsSettings& settings_;
  QueuePair pair_;
  std::uint32_t most_inline_ = 0;
  int address_timeouts_ = 0;
  bool is_connected_ = false;
};

}  // namespace echelon::plugin
