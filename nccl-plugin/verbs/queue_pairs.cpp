#include "nccl-plugin/verbs/queue_pairs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "nccl-plugin/base/clock.h"

namespace echelon::plugin {

QueuePairs::QueuePairs(Socket socket, std::shared_ptr<Domain> domain, const Port& port,
                       const VerbsSettings& settings)
    : socket_(std::move(socket)), domain_(std::move(domain)), port_(port), settings_(settings) {}

Introduction QueuePairs::create(int lanes, Depths depths) {
  ++depths.sends;  // For a heartbeat.
  const int entries = lanes * static_cast<int>(depths.sends + depths.receives);
  completions_.reset(verbs().create_cq(domain_->context(), entries, nullptr, nullptr, 0));
  if (const int error = errno; !completions_) throw pinning_failure("create a completion queue", error);

  Introduction mine{.gid = port_.gid.gid,
                    .lid = port_.attributes.lid,
                    .mtu = static_cast<std::uint8_t>(port_.attributes.active_mtu),
                    .is_roce = port_.is_roce(),
                    .lanes = static_cast<std::uint8_t>(lanes)};
  for (int lane = 0; lane < lanes; ++lane) {
    ibv_qp_init_attr shape{.send_cq = completions_.get(),
                           .recv_cq = completions_.get(),
                           .cap = {.max_send_wr = depths.sends,
                                   .max_recv_wr = depths.receives,
                                   .max_send_sge = 1,
                                   .max_recv_sge = 1},
                           .qp_type = IBV_QPT_RC};
    QueuePair pair(verbs().create_qp(domain_->protection(), &shape));
    if (const int error = errno; !pair) throw pinning_failure("create a queue pair", error);
    modify(pair,
           {.qp_state = IBV_QPS_INIT,
            .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
            .pkey_index = settings_.partition_key_index,
            .port_num = port_.number},
           IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
    mine.queue_pairs[lane] = pair->qp_num;
    pairs_.push_back(std::move(pair));
  }
  return mine;
}

bool QueuePairs::connect(const Introduction& theirs, std::span<const Marking> markings) {
  if (theirs.lanes != pairs_.size() || theirs.mtu < IBV_MTU_256 || theirs.mtu > IBV_MTU_4096) {
    throw protocol_violation(peer(), "an impossible introduction");
  }
  if ((theirs.is_roce != 0) != port_.is_roce()) {
    throw Failure(
        abi::Result::invalid_usage,
        fmt::format("link layer mismatch: only one of {} and peer {} is RoCE; choose alike ports with "
                    "NCCL_IB_HCA",
                    port_.device.summary, peer()));
  }
  if (!port_.is_roce() && !std::equal(theirs.gid.begin(), theirs.gid.begin() + 8, port_.gid.gid.begin())) {
    throw Failure(
        abi::Result::invalid_usage,
        "peer " + peer() + " is on another InfiniBand subnet, and Echelon cannot route between subnets");
  }
  ibv_ah_attr path{.grh = {.sgid_index = static_cast<std::uint8_t>(port_.gid.index), .hop_limit = 255},
                   .dlid = theirs.lid,
                   .is_global = port_.is_roce() || (port_.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0,
                   .port_num = port_.number};
  std::copy(theirs.gid.begin(), theirs.gid.end(), path.grh.dgid.raw);

  constexpr std::uint8_t kRetryUntilReceiverReady = 7;
  for (std::size_t& lane = connected_lanes_; lane < pairs_.size(); ++lane) {
    path.grh.traffic_class = markings[lane].traffic_class;
    path.sl = markings[lane].service_level;
    const bool resolved =
        modify(pairs_[lane],
               {.qp_state = IBV_QPS_RTR,
                .path_mtu = std::min(static_cast<ibv_mtu>(theirs.mtu), port_.attributes.active_mtu),
                .dest_qp_num = theirs.queue_pairs[lane],
                .ah_attr = path,
                .max_dest_rd_atomic = 1,
                .min_rnr_timer = 12},
               IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                   IBV_QP_MIN_RNR_TIMER);
    if (!resolved) return false;
    modify(pairs_[lane],
           {.qp_state = IBV_QPS_RTS,
            .max_rd_atomic = 1,
            .timeout = settings_.timeout,
            .retry_cnt = settings_.retries,
            .rnr_retry = kRetryUntilReceiverReady},
           IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  }
  return true;
}

bool QueuePairs::modify(const QueuePair& pair, ibv_qp_attr attributes, int mask) {
  constexpr int kMostAddressTimeouts = 32;
  const int error = verbs().modify_qp(pair.get(), &attributes, mask | IBV_QP_STATE);
  if (error == 0) return true;
  // RoCE resolves the peer's address here, which can time out while a large job is starting.
  if (error == ETIMEDOUT && (mask & IBV_QP_AV) != 0 && ++address_timeouts_ < kMostAddressTimeouts)
    return false;
  throw system_failure(fmt::format("connect a queue pair on {} to peer {} (check NCCL_IB_GID_INDEX, "
                                   "NCCL_IB_PKEY and the route between them)",
                                   port_.device.summary, peer()),
                       error);
}

void QueuePairs::post_send(int lane, ibv_send_wr& first) const {
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(pairs_[lane].get(), &first, &refused))
    throw system_failure("post a send", error);
}

void QueuePairs::post_receive(int lane, std::uint64_t id, std::span<std::byte> buffer,
                              std::uint32_t key) const {
  ibv_sge piece{reinterpret_cast<std::uintptr_t>(buffer.data()), static_cast<std::uint32_t>(buffer.size()),
                key};
  ibv_recv_wr request{.wr_id = id, .sg_list = &piece, .num_sge = buffer.empty() ? 0 : 1};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(pairs_[lane].get(), &request, &refused))
    throw system_failure("post a receive", error);
}

Failure QueuePairs::failure_of(const ibv_wc& completion) const {
  return peer_lost(peer(), fmt::format("an RDMA operation on {} ended with '{}' (status {}, vendor code {})",
                                       port_.device.summary, verbs().wc_status_str(completion.status),
                                       static_cast<int>(completion.status), completion.vendor_err));
}

void QueuePairs::watch_peer() {
  constexpr Nanoseconds kInterval = std::chrono::milliseconds(100);
  // A peer that has all its data may close before our completion for that data has surfaced.
  constexpr Nanoseconds kGrace = std::chrono::seconds(1);
  const Nanoseconds time = now();
  if (time < next_watch_) return;
  next_watch_ = time + kInterval;
  if (socket_broken_) {
    ibv_send_wr heartbeat{.wr_id = kHeartbeat, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
    if (!std::exchange(heartbeat_pending_, true)) post_send(0, heartbeat);
    return;
  }
  socket_.throw_if_ended();
  try {
    char unexpected = 0;
    socket_.read(&unexpected, 1);
    if (socket_.ended()) next_watch_ = time + kGrace;
  } catch (const Failure&) {
    // The socket may be on another network than the queue pairs, so they have the last word.
    socket_broken_ = true;
  }
}

void QueuePairs::abort() noexcept {
  for (const QueuePair& pair : pairs_) {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
    verbs().modify_qp(pair.get(), &attributes, IBV_QP_STATE);
  }
  socket_.hang_up();
}

}  // namespace echelon::plugin
