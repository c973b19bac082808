#pragma once

#include "nccl-plugin/core/wire.h"
#include "nccl-plugin/tcp/pacer.h"

namespace echelon::plugin {

/// A chunk that asks to be confirmed stays outstanding until the receiver has read it. So the gate
/// measures the link, and not a socket's buffer. The last socket is for the replies, and `pacer` may be null.
std::unique_ptr<SendWire> make_tcp_send_wire(Socket lifeline, std::vector<Socket> sockets, Pacer* pacer);
std::unique_ptr<ReceiveWire> make_tcp_receive_wire(Socket lifeline, std::vector<Socket> sockets);

}  // namespace echelon::plugin
