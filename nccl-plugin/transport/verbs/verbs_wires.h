#pragma once

#include "nccl-plugin/transport/verbs/path.h"
#include "scheduler/paths/nic_paths.h"

namespace echelon::plugin {

/// Chunks are RDMA writes straight into the receiver's buffer, and a message's last one carries an
/// immediate that names it. Credits come back as writes on the first queue pair. With no `paths` at either
/// end, the connection keeps the queue pairs that it starts with, and fails with any of them.
std::unique_ptr<SendWire> make_verbs_send_wire(Socket socket, std::vector<Rail> rails,
                                               const VerbsSettings& settings, std::vector<Marking> markings,
                                               NicPaths* paths);
std::unique_ptr<ReceiveWire> make_verbs_receive_wire(Socket socket, std::vector<Rail> rails,
                                                     const VerbsSettings& settings, const NicPaths* paths);

}  // namespace echelon::plugin
