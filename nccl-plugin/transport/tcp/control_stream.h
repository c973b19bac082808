#pragma once

#include <memory>
#include <vector>

#include "nccl-plugin/transport/tcp/path_listener.h"
#include "nccl-plugin/transport/tcp/redial.h"

namespace echelon::plugin {

/// A stream of bytes each way between two processes. One end calls the other, and calls again if the path
/// goes silent. Each then repeats what the other may lack, and skips what it has already read.
class ControlStream {
 public:
  using Prepare = std::function<void(const Socket&)>;

  /// The calling end.
  ControlStream(const Token& token, const Address& peer, Prepare prepare);
  /// The called end, which draws the token.
  ControlStream(std::shared_ptr<PathListener> listener, Prepare prepare);
  ControlStream(const ControlStream&) = delete;
  ~ControlStream();

  const Token& token() const { return token_; }
  int descriptor() const { return socket_.descriptor(); }
  /// Whether both ends have met. It stays so after the end.
  bool has_begun() const { return has_begun_; }
  bool has_ended() const { return has_ended_; }
  /// How often it has left a silent path.
  std::uint64_t moves() const { return sockets_ > 0 ? sockets_ - 1 : 0; }

  void push(std::span<const std::byte> bytes) { kept_.insert(kept_.end(), bytes.begin(), bytes.end()); }
  /// True if nothing is left to write.
  bool write();
  std::size_t read(std::span<std::byte> room);
  std::uint64_t pushed() const { return first_kept_ + kept_.size(); }
  std::uint64_t bytes_read() const { return read_; }
  /// The peer has read so many bytes, modulo 2^32.
  void acknowledge(std::uint32_t read);
  /// Gives it up, as for a peer that breaks the protocol.
  void end();

  /// Makes or takes the first call. Throws if this process cannot.
  void begin(Nanoseconds now);
  /// Looks for a silent path, or for the peer's call on another. `expects_bytes` says that some are overdue.
  /// True if the caller should write something, to learn whether the path works.
  bool keep_to_a_working_path(bool expects_bytes, Nanoseconds now);

 private:
  void move_to(Socket socket);
  bool call(Nanoseconds now);
  bool take_calls(Nanoseconds now, bool looks_now);
  bool is_time_to_probe(bool expects_bytes, Nanoseconds now);

  const std::shared_ptr<PathListener> listener_;  // Null at the calling end.
  const Token token_;
  const Address peer_;
  const Prepare prepare_;
  Socket socket_;
  std::uint64_t sockets_ = 0;
  bool has_begun_ = false;
  bool has_ended_ = false;

  std::vector<std::byte> kept_;
  std::uint64_t first_kept_ = 0;  // These are positions.
  std::uint64_t written_ = 0;
  std::uint64_t own_start_ = 0;
  std::size_t own_start_bytes_ = 0;

  std::uint64_t read_ = 0;
  std::uint64_t next_on_the_socket_ = 0;
  std::size_t their_start_bytes_ = 0;

  Redial redial_;
  std::optional<Failure> cannot_call_;
  std::optional<Nanoseconds> dropped_at_;  // Of the first call since one was answered.
  SilenceWatch silence_;
  std::uint64_t delivered_ = 0;  // To the peer's kernel.
  std::optional<Nanoseconds> overdue_since_;
  Nanoseconds probed_at_{0};
};

}  // namespace echelon::plugin
