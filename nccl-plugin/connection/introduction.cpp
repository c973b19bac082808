#include "nccl-plugin/connection/introduction.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace echelon::plugin {
namespace {

std::string text_in(std::span<const char> letters) {
  return {letters.begin(), std::ranges::find(letters, '\0')};
}

}  // namespace

Introduction::Introduction(std::vector<Socket> sockets, const Settings& settings, const std::string& nic)
    : sockets_(std::move(sockets)), mine_{settings.rank.value_or(-1)} {
  settings.host_label().copy(mine_.host.data(), mine_.host.size());
  nic.copy(mine_.nic.data(), mine_.nic.size());
}

std::optional<std::vector<Socket>> Introduction::advance() {
  if (!sockets_[0].write_rest(bytes_of(mine_), told_) || !sockets_[0].read_rest(bytes_of(theirs_), heard_))
    return std::nullopt;
  const std::string rank = theirs_.rank >= 0 ? fmt::format("rank {} ", theirs_.rank) : "";
  for (Socket& socket : sockets_)
    socket.name_the_peer(fmt::format("{} ({}on {})", socket.peer(), rank, printable(text_in(theirs_.host))));
  return std::move(sockets_);
}

Recording::Link Introduction::link() const {
  return {.nic = text_in(mine_.nic),
          .peer_rank = theirs_.rank >= 0 ? std::optional(theirs_.rank) : std::nullopt,
          .peer_host = text_in(theirs_.host),
          .peer_nic = text_in(theirs_.nic)};
}

}  // namespace echelon::plugin
