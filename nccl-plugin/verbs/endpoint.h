#pragma once

#include <deque>

#include "nccl-plugin/verbs/records.h"
#include "nccl-plugin/verbs/verbs_wires.h"

namespace echelon::plugin {

/// What both ends of a verbs connection have: a mailbox, completion queues on each rail, and queue pairs.
class Endpoint {
 public:
  Endpoint(std::vector<Rail> rails, const VerbsSettings& settings, std::string peer);

  std::size_t rails() const { return rails_.size(); }
  const Port& port(std::size_t rail) const { return *rails_[rail].port; }
  std::size_t our_rail(std::size_t path) const { return rail_of_path_[path]; }
  std::size_t their_rail(std::size_t path) const { return their_rail_of_path_[path]; }
  ReliablePair& pair(std::size_t lane, std::size_t path) { return *lanes_[lane * mine.paths + path]; }

  /// One on each rail, which lasts as long as this does.
  std::vector<ibv_cq*> add_queues(std::uint32_t entries);
  ReliablePair& add_pair(std::size_t rail, ReliablePair::Queues queues);
  /// Adds the queue pairs that lead to the peer. `queues_for(lane, path)` shapes each.
  template <typename Shape>
  void add_lanes(std::size_t lanes, std::size_t paths, Shape queues_for) {
    mine.lanes = lanes;
    mine.paths = paths;
    for (std::size_t path = 0; path < paths; ++path) rail_of_path_[path] = path % rails();
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      for (std::size_t path = 0; path < paths; ++path)
        lanes_.push_back(&add_pair(our_rail(path), queues_for(lane, path)));
    }
  }
  /// These three return false for "call again".
  bool tell(Socket& lifeline);
  bool hear(Socket& lifeline);
  bool connect(std::span<const Marking> markings);
  void abort() noexcept;

  std::unique_ptr<Memory> register_memory(const Range& range, bool must_be_writable) const;
  /// A part of the mailbox, as a request on that path takes it.
  template <typename T>
  ibv_sge piece(const T& record, std::size_t rail, std::size_t size = sizeof(T)) const {
    return {reinterpret_cast<std::uintptr_t>(&record), static_cast<std::uint32_t>(size),
            mailbox_regions_[rail]->lkey};
  }
  /// A request to the peer's mailbox, at that offset.
  ibv_send_wr to_mailbox(ibv_wr_opcode opcode, ibv_sge& local, std::size_t offset, std::size_t path) const;

  /// Passes each successful completion to `handle`, and returns the first failure, if any.
  template <typename Handler>
  std::unique_ptr<Failure> poll(ibv_cq* queue, std::size_t rail, Handler handle) const {
    std::array<ibv_wc, 32> completions;
    const int count = ibv_poll_cq(queue, completions.size(), completions.data());
    if (count < 0) throw system_failure("poll a completion queue", EIO);
    for (const ibv_wc& completion : std::span(completions).first(count)) {
      if (completion.status != IBV_WC_SUCCESS) return failure_of(completion, rail);
      handle(completion);
    }
    return nullptr;
  }

  /// Advances our own pulse, which the receiver reads from the sender and writes to it.
  bool heard_a_pulse();

  Mailbox& mailbox() const { return *mailbox_; }
  Introduction mine;
  Introduction theirs;

 private:
  std::unique_ptr<Failure> failure_of(const ibv_wc& completion, std::size_t rail) const;

  // Destroyed from the bottom up.
  const VerbsSettings& settings_;
  const std::string peer_;
  const std::vector<Rail> rails_;
  const std::unique_ptr<Mailbox> mailbox_ = std::make_unique<Mailbox>();
  std::vector<MemoryRegion> mailbox_regions_;
  std::vector<CompletionQueue> queues_;
  std::deque<ReliablePair> pairs_;
  std::vector<ReliablePair*> lanes_;

  std::array<std::uint8_t, kMostPaths> rail_of_path_{};
  std::array<std::uint8_t, kMostPaths> their_rail_of_path_{};
  std::size_t told_ = 0;
  std::size_t heard_ = 0;
  std::uint64_t last_pulse_ = 0;
};

}  // namespace echelon::plugin
