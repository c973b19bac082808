#include "nccl-plugin/transport/verbs/queue_pair.h"

#include <fmt/core.h>

#include <algorithm>

namespace echelon::plugin {

CompletionQueue make_completion_queue(const Domain& domain, std::uint32_t entries) {
  CompletionQueue queue(verbs().create_cq(domain.context(), static_cast<int>(entries), nullptr, nullptr, 0));
  if (const int error = errno; !queue) throw pinning_failure("create a completion queue", error);
  return queue;
}

ReliablePair::ReliablePair(const Domain& domain, const Port& port, const GidEntry& gid,
                           const VerbsSettings& settings, Queues queues)
    : context_(domain.context()), port_(port), gid_(gid), settings_(settings) {
  // Enough for a credit with one buffer. No call tells a device's limit, so one that refuses gets none.
  for (const std::uint32_t inline_bytes : {64, 0}) {
    ibv_qp_init_attr shape{.send_cq = queues.sent,
                           .recv_cq = queues.received,
                           .cap = {queues.sends, queues.receives, 1, 1, inline_bytes},
                           .qp_type = IBV_QPT_RC};
    pair_.reset(verbs().create_qp(domain.protection(), &shape));
    most_inline_ = inline_bytes;
    if (pair_) break;
  }
  if (const int error = errno; !pair_) throw pinning_failure("create a queue pair", error);
  const int error = modify({.qp_state = IBV_QPS_INIT,
                            .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                            .pkey_index = settings.partition_key_index,
                            .port_num = port.number},
                           IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
  if (error != 0)
    throw system_failure("prepare a queue pair on " + port.device.summary + " (check NCCL_IB_PKEY)", error);
}

PairAddress ReliablePair::address() const {
  PairAddress address{pair_->qp_num};
  if (settings_.negotiates_options && verbs().query_ece != nullptr &&
      verbs().query_ece(pair_.get(), &address.options) != 0)
    address.options = {};
  return address;
}

bool ReliablePair::connect(const PortAddress& port, const PairAddress& pair, Marking marking,
                           const std::string& peer) {
  constexpr int kMostAddressTimeouts = 32;
  constexpr std::uint8_t kRetryUntilReceiverReady = 7;
  if (is_connected_) return true;
  const ibv_ah_attr path =
      path_between(port_, find_again(context_, port_, gid_).value_or(gid_), port, marking, peer);
  // The device keeps those of the peer's options that it has too. One that knows none of them refuses.
  if (ibv_ece options = pair.options;
      options.vendor_id != 0 && settings_.negotiates_options && verbs().set_ece != nullptr)
    verbs().set_ece(pair_.get(), &options);

  int error = modify({.qp_state = IBV_QPS_RTR,
                      .path_mtu = std::min(static_cast<ibv_mtu>(port.mtu), port_.attributes.active_mtu),
                      .dest_qp_num = pair.number,
                      .ah_attr = path,
                      .max_dest_rd_atomic = 1,
                      .min_rnr_timer = 12},
                     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  // RoCE resolves the peer's address here, which can time out while a large job is starting.
  if (error == ETIMEDOUT && ++address_timeouts_ < kMostAddressTimeouts) return false;
  if (error != 0) throw refusal(error, peer);
  error =
      modify({.qp_state = IBV_QPS_RTS,
              .max_rd_atomic = 1,
              .timeout = settings_.timeout,
              .retry_cnt = settings_.retries,
              .rnr_retry = kRetryUntilReceiverReady},
             IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  if (error != 0) throw refusal(error, peer);
  return is_connected_ = true;
}

void ReliablePair::abort() noexcept { modify({.qp_state = IBV_QPS_ERR}, 0); }

int ReliablePair::modify(ibv_qp_attr attributes, int mask) const {
  return verbs().modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE);
}

Failure ReliablePair::refusal(int error, const std::string& peer) const {
  return system_failure(fmt::format("connect a queue pair on {} to peer {} (check NCCL_IB_GID_INDEX, "
                                    "NCCL_IB_PKEY and the route between them)",
                                    port_.device.summary, peer),
                        error);
}

void ReliablePair::post(ibv_send_wr& first) const {
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(pair_.get(), &first, &refused))
    throw system_failure("post a send", error);
}

void ReliablePair::post(ibv_recv_wr& first) const {
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(pair_.get(), &first, &refused))
    throw system_failure("post a receive", error);
}

}  // namespace echelon::plugin
