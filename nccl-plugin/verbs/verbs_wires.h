#pragma once

#include "nccl-plugin/verbs/queue_pairs.h"

namespace echelon::plugin {

/// Chunks are RDMA writes straight into the receiver's buffer, and a message's last one carries an
/// immediate that names it. Credits come back as sends on the first lane.
std::unique_ptr<SendWire> make_verbs_send_wire(QueuePairs pairs, std::vector<Marking> markings);
/// `traffic_class`, if given, replaces the sender's top class on all that this end sends.
std::unique_ptr<ReceiveWire> make_verbs_receive_wire(QueuePairs pairs, std::optional<int> traffic_class);

}  // namespace echelon::plugin
