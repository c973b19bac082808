#pragma once

#include "nccl-plugin/transport/verbs/records.h"
#include "nccl-plugin/transport/verbs/verbs_wires.h"

namespace echelon::plugin {

/// What both ends of a verbs connection have: a mailbox, and each lane's paths.
class Endpoint {
 public:
  /// Marks a posted receive.
  static constexpr std::uint64_t kReceive = UINT64_MAX;

  Endpoint(std::vector<Rail> rails, const VerbsSettings& settings, std::string peer, bool may_recover);

  std::size_t rails() const { return rails_.size(); }
  const Port& port(std::size_t rail) const { return *rails_[rail].port; }
  const std::string& peer() const { return peer_; }
  /// Whether a path that fails is replaced. Otherwise the connection fails with it.
  bool recovers() const { return mine.may_recover != 0 && theirs.may_recover != 0; }

  /// Null if it is not open.
  Path* path(std::size_t lane, std::size_t index) const { return paths_[lane * kMostPaths + index].get(); }
  const std::vector<Path*>& open_paths() const { return open_paths_; }
  /// One that is not connected. Throws if its port is down.
  std::unique_ptr<Path> make_path(std::size_t route, Path::Depth depth) const;
  void add_lanes(std::size_t lanes, std::size_t paths, std::size_t their_rails, Path::Depth depth);
  /// Returns the one that had the place. Either may be null.
  std::unique_ptr<Path> install(std::size_t lane, std::size_t index, std::unique_ptr<Path> path);

  /// These four return false for "call again".
  bool tell(Socket& control_socket);
  bool hear(Socket& control_socket);
  bool connect(std::span<const Marking> markings);
  bool connect(Path& path, const PairAddress& far, Marking marking) const;
  void abort() noexcept;

  std::unique_ptr<Memory> register_memory(const Range& range, bool must_be_writable) const;
  /// A part of the mailbox, as a request on that rail takes it.
  template <typename T>
  ibv_sge piece(const T& record, std::size_t rail, std::size_t size = sizeof(T)) const {
    return {reinterpret_cast<std::uintptr_t>(&record), static_cast<std::uint32_t>(size),
            mailbox_regions_[rail]->lkey};
  }
  /// A request to the peer's mailbox, at that offset.
  ibv_send_wr to_mailbox(ibv_wr_opcode opcode, ibv_sge& local, std::size_t offset, const Path& path) const;

  /// Passes each successful completion to `handle`, and returns whether there may be more. A failure takes
  /// the path down, and is thrown unless another path could mend it.
  template <typename Handler>
  bool poll(Path& path, Handler handle) const {
    std::array<ibv_wc, 32> completions;
    const int count = ibv_poll_cq(path.queue.get(), completions.size(), completions.data());
    if (count < 0) throw system_failure("poll a completion queue", EIO);
    for (const ibv_wc& completion : std::span(completions).first(count))
      completion.status == IBV_WC_SUCCESS ? handle(completion) : take_a_failure(completion, path);
    return count == completions.size();
  }
  /// Logs them, and throws if no device is left.
  void check_events() const;
  /// The latest asynchronous event of a path's device, as the end of a sentence. Usually empty.
  std::string event_of(const Path& path) const { return rails_[path.rail].domain->recent_event(); }

  /// Advances our own keepalive, which the receiver reads from the sender and writes to it.
  bool heard_a_keepalive();

  Mailbox& mailbox() const { return *mailbox_; }
  Introduction mine;
  Introduction theirs;

 private:
  void take_a_failure(const ibv_wc& completion, Path& path) const;

  // Destroyed from the bottom up.
  const VerbsSettings& settings_;
  const std::string peer_;
  const std::vector<Rail> rails_;
  const std::unique_ptr<Mailbox> mailbox_ = std::make_unique<Mailbox>();
  std::vector<MemoryRegion> mailbox_regions_;
  std::vector<std::unique_ptr<Path>> paths_;
  std::vector<Path*> open_paths_;

  std::size_t told_ = 0;
  std::size_t heard_ = 0;
  std::uint64_t last_keepalive_ = 0;
};

}  // namespace echelon::plugin
