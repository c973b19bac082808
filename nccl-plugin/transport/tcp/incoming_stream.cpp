#include "nccl-plugin/transport/tcp/incoming_stream.h"

namespace echelon::plugin {

void IncomingStream::add(Socket socket, std::uint32_t generation, std::uint64_t position) {
  if (generation >= least_generation_)
    parts_.try_emplace(generation, Part{std::move(socket), position, position});
}

std::size_t IncomingStream::read(std::span<const iovec> pieces) {
  // A sender goes on from what this host has acknowledged, so the older socket has all bytes up to there.
  while (has_several_sockets() && std::next(parts_.begin())->second.first <= position_)
    parts_.erase(parts_.begin());
  if (parts_.empty()) return 0;
  auto& [generation, part] = *parts_.begin();
  if (part.next > position_) return 0;  // An older socket has yet to be accepted.
  least_generation_ = generation;
  std::size_t read = 0;
  try {
    if (part.next < position_) part.next += part.socket.discard(position_ - part.next);
    if (part.next == position_) read = part.socket.read(pieces);
    part.socket.throw_if_ended();
  } catch (const Failure& failure) {
    end_ = failure;
    parts_.erase(parts_.begin());
    return 0;
  }
  part.next += read;
  position_ += read;
  return read;
}

void IncomingStream::hang_up() noexcept {
  for (auto& [generation, part] : parts_) part.socket.hang_up();
}

}  // namespace echelon::plugin
