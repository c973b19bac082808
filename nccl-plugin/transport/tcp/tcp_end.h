#pragma once

#include <optional>

#include "nccl-plugin/transport/tcp/control_links.h"
#include "scheduler/paths/nic_paths.h"

namespace echelon::plugin {

/// What both ends of a TCP connection have: the set-up, and the channel on a control link that it yields.
class TcpEnd {
 public:
  /// `paths` is null if the connection must keep the sockets that it starts with.
  TcpEnd(std::shared_ptr<ControlLinks> links, const Socket& first, bool is_the_sender, const NicPaths* paths);
  TcpEnd(const TcpEnd&) = delete;
  ~TcpEnd();

  /// True once the channel can be used. The socket is then free for chunks.
  bool establish(Socket& first);
  ControlLink::Channel& channel() { return *channel_; }
  /// For Wire::tend().
  void tend(Nanoseconds now);

  /// Whether the connection fails over, and may open further paths.
  bool has_paths() const { return has_paths_; }
  /// The sender's further calls go to the peer's address, and show the token.
  Address peer_address() const;
  const Token& path_token() const { return (is_the_sender_ ? theirs_ : mine_).paths; }
  std::vector<PathListener::Call> take_calls(Nanoseconds now, bool looks_now) {
    return links_->listener().take(mine_.paths, now, looks_now);
  }

 private:
  bool join(Socket& first);

  const std::shared_ptr<ControlLinks> links_;
  const bool is_the_sender_;
  Hello mine_{};
  Hello theirs_{};
  Joining my_joining_{};
  Joining their_joining_{};
  std::size_t hello_told_ = 0;
  std::size_t hello_heard_ = 0;
  std::size_t joining_told_ = 0;
  std::size_t joining_heard_ = 0;
  std::size_t confirmed_ = 0;
  std::optional<ControlLink::Channel> channel_;
  bool has_paths_ = false;
};

}  // namespace echelon::plugin
