#pragma once

#include <map>
#include <memory>

#include "nccl-plugin/transport/tcp/outgoing_stream.h"
#include "nccl-plugin/transport/tcp/redial.h"
#include "nccl-plugin/transport/wire.h"

namespace echelon::plugin {

/// One traffic class of a TCP connection: a stream for each path, and its chunks in the order posted.
class SendingLane {
 public:
  /// How to call the receiver again.
  struct Callback {
    Token token;
    Redial::Dial dial;
  };

  SendingLane(std::size_t index, Socket socket, Pacer* pacer, NicPaths* nic);

  SendingLane(const SendingLane&) = delete;
  ~SendingLane();

  /// From now on it replaces a silent path, and may open more.
  void allow_paths(Callback callback, const std::string& peer_host);

  std::uint32_t room();
  void post(ChunkHeader header, const std::byte* payload, std::uint64_t behind);
  void write();
  /// Returns how many more chunks are done.
  std::size_t retire();
  /// Opens, closes and replaces paths. Call it every few milliseconds, or less often if the lane is idle.
  /// Returns whether a path had gone silent.
  bool maintain(Nanoseconds now);
  /// Throws if the peer has closed without taking a chunk.
  void check_for_the_end();
  void tell(LinkMeter& meter);
  void replace_idle_paths();
  void hang_up() noexcept;

 private:
  struct Path {
    explicit Path(Pacer* pacer) : stream(pacer) {}

    OutgoingStream stream;
    std::deque<std::uint64_t> timed;  // The ends of the chooser's chunks.
    SilenceWatch silence;
    Redial redial;
  };

  struct Posted {
    OutgoingStream* stream;
    std::uint64_t end;
    std::uint32_t length;
    bool confirm;
    bool is_timed;
    Nanoseconds written_at{0};
  };

  bool shares_with_paths() const;
  bool is_done(Posted& chunk) const;
  void read_acknowledgements();
  std::optional<Socket> redial(std::size_t index, Path& path, Redial::Purpose purpose, Nanoseconds now);
  void rehash(Nanoseconds now);
  void measure_the_round_trip();
  void open_and_close(Nanoseconds now);

  const std::size_t index_;
  Pacer* pacer_;
  NicPaths* nic_;
  std::map<std::size_t, Path> paths_;
  std::deque<Posted> posted_;
  bool has_more_to_post_ = false;
  std::optional<Callback> callback_;
  std::unique_ptr<PathSet> set_;
  std::optional<Nanoseconds> rehashing_since_;
  std::uint64_t pushed_ = 0;  // These are sums over the paths.
  std::uint64_t acknowledged_ = 0;
  std::uint64_t pushed_when_read_ = 0;
  std::uint64_t pushed_when_told_ = 0;
  bool was_delivering_ = false;
};

}  // namespace echelon::plugin
