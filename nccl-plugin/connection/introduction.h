#pragma once

#include <vector>

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/socket/socket.h"
#include "scheduler/learn/recording.h"

namespace echelon::plugin {

/// Two ends tell each other their ranks, hosts and NICs, so that warnings and recordings can name a peer.
class Introduction {
 public:
  Introduction(std::vector<Socket> sockets, const Settings& settings, const std::string& nic);

  /// The sockets, which name their peer, once both ends have spoken.
  std::optional<std::vector<Socket>> advance();
  /// With the names alone.
  Recording::Link link() const;

 private:
  /// Longer texts are cut short.
  struct Name {
    std::int32_t rank = -1;
    std::array<char, 80> host{};
    std::array<char, 44> nic{};
  };

  std::vector<Socket> sockets_;
  Name mine_;
  Name theirs_;
  std::size_t told_ = 0;
  std::size_t heard_ = 0;
};

}  // namespace echelon::plugin
