#pragma once

#include "nccl-plugin/verbs/queue_pair.h"

namespace echelon::plugin {

/// One of the ports that a device stands for.
struct Rail {
  const Port* port;
  std::shared_ptr<Domain> domain;
};

/// Chunks are RDMA writes straight into the receiver's buffer, and a message's last one carries an
/// immediate that names it. Credits come back as sends on the first queue pair.
std::unique_ptr<SendWire> make_verbs_send_wire(Socket lifeline, std::vector<Rail> rails,
                                               const VerbsSettings& settings, std::vector<Marking> markings);
std::unique_ptr<ReceiveWire> make_verbs_receive_wire(Socket lifeline, std::vector<Rail> rails,
                                                     const VerbsSettings& settings);

}  // namespace echelon::plugin
