#pragma once

#include "nccl-plugin/transport/tcp/control_links.h"
#include "nccl-plugin/transport/tcp/pacer.h"
#include "nccl-plugin/transport/wire.h"

namespace echelon::plugin {

struct TcpOptions {
  std::shared_ptr<ControlLinks> links;
  /// Sets a socket's options for a traffic class.
  std::function<void(const Socket&, std::size_t)> configure;
  NicPaths* paths = nullptr;  ///< Null if each lane keeps its one socket.
  Pacer* pacer = nullptr;
};

/// A chunk that asks to be confirmed stays outstanding until TCP has its acknowledgement. So the gate
/// measures the link, and not a socket's buffer. There is a socket for each lane.
std::unique_ptr<SendWire> make_tcp_send_wire(Socket first, std::vector<Socket> further, TcpOptions options);
std::unique_ptr<ReceiveWire> make_tcp_receive_wire(Socket first, std::vector<Socket> further,
                                                   TcpOptions options);

}  // namespace echelon::plugin
