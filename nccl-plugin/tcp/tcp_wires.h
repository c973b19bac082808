#pragma once

#include "nccl-plugin/core/wire.h"
#include "nccl-plugin/tcp/pacer.h"
#include "nccl-plugin/tcp/path_listener.h"

namespace echelon::plugin {

/// Sets a socket's options for a traffic class.
using Configure = std::function<void(const Socket&, std::size_t)>;

struct TcpSending {
  Pacer* pacer = nullptr;
  NicPaths* paths = nullptr;  ///< Null if each lane keeps its one socket.
  Configure configure;
};

/// A chunk that asks to be confirmed stays outstanding until TCP has its acknowledgement. So the gate
/// measures the link, and not a socket's buffer. The last socket is for the credits.
std::unique_ptr<SendWire> make_tcp_send_wire(Socket lifeline, std::vector<Socket> sockets,
                                             TcpSending options);
/// With no listener, it takes no further calls.
std::unique_ptr<ReceiveWire> make_tcp_receive_wire(Socket lifeline, std::vector<Socket> sockets,
                                                   std::shared_ptr<PathListener> listener,
                                                   Configure configure);

}  // namespace echelon::plugin
