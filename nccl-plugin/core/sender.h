#pragma once

#include <boost/circular_buffer.hpp>
#include <deque>
#include <memory>
#include <vector>

#include "nccl-plugin/core/connection.h"
#include "nccl-plugin/core/send_ledger.h"

namespace echelon::plugin {

/// Pairs sends with the receiver's credits and posts them in order, through the gate while the NIC
/// is contested and whole otherwise.
class Sender final : public SendingEnd, private SendWire::Events {
 public:
  Sender(std::unique_ptr<SendWire> wire, Nic& nic, Tagger& tagger, const Settings& settings);
  ~Sender() override;

  /// Null until the receive is posted: only then may the gate count on these bytes. A send that is not gated
  /// may go eagerly, ahead of its credit, which saves it half a round trip. It still ends only once that has
  /// come.
  Request* send(const Buffer& buffer, void* step) override;

 private:
  static constexpr std::size_t kMostOpenSends = 32 * kMostGroupedReceives;

  struct Send : Request {
    Chunk next;  // What is left to post.
    Tag tag;
    Progress* progress;  // May be null.
    int awaited;         // Its last chunk, and for an eager one its credit.
  };

  struct Posted {
    Send* finishes;  // Null unless it is a message's last chunk.
    Gate::Grant grant;
  };

  void progress() override;
  void release(Request& request) override;
  void on_failure() override { at_gate_.abandon(); }
  void on_credit(const Credit& credit) override;
  void on_chunk_done(int lane) override;

  Send* enqueue(const Buffer& buffer, void* step);
  /// Fills `whole` in place, as copying a chunk that was just written stalls the core.
  bool claim_target(const Buffer& buffer, Chunk& whole);
  bool may_go_eagerly(const Buffer& buffer, const Tag& tag);
  void meet_the_credit(Send& send, const Credit& credit);
  void post_queued();
  void finish(Send& send);
  Gate::Demand demand() const;

  SendWire& wire_ = wire_as<SendWire>();
  Gate::Connection at_gate_;
  Ballot& ballot_;
  SendLedger ledger_;

  std::deque<Send> sends_;  // Grows to the most that were ever open; addresses are stable.
  std::vector<Send*> free_sends_;
  boost::circular_buffer<Credit> credits_{kReceiveSlots};
  std::uint32_t claimed_ = 0;            // A bit for each taken target of the oldest credit.
  boost::circular_buffer<Send*> eager_;  // Those whose credits have not come.
  std::optional<int> only_tag_;          // Of the latest credit, if it had one target.
  std::uint32_t next_slot_ = 0;          // After that credit's.
  boost::circular_buffer<Send*> queue_{kMostOpenSends};
  std::vector<boost::circular_buffer<Posted>> lanes_;
  std::optional<Nanoseconds> time_;  // The latest reading of the clock in this call.
};

}  // namespace echelon::plugin
