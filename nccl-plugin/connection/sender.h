#pragma once

#include <boost/circular_buffer.hpp>
#include <deque>
#include <memory>
#include <vector>

#include "nccl-plugin/connection/connection.h"
#include "nccl-plugin/connection/send_accounting.h"

namespace echelon::plugin {

/// Pairs sends with the receiver's credits and posts them in order, through the gate while the NIC
/// is contested and whole otherwise.
class Sender final : public SendingEnd, private SendWire::Events {
 public:
  Sender(std::unique_ptr<SendWire> wire, Gate& gate, Tagger& tagger, const Settings& settings,
         NicPaths* paths = nullptr);

  /// Null until the receive is posted: only then may the gate count on these bytes. A send that is not gated
  /// may go eagerly, ahead of its credit, so that a distant peer costs it no more than under NCCL's sockets.
  Request* send(const Buffer& buffer, void* step) override;

 private:
  static constexpr std::size_t kMostOpenSends = 32 * kMostGroupedReceives;

  struct Send : Request {
    Chunk next;  // What is left to post.
    Tag tag;
    Progress* progress;  // May be null.
    Send* next_free;
  };

  struct Eager {
    std::size_t size;
    int tag;
  };

  struct Posted {
    Send* finishes;  // Null unless it is a message's last chunk.
    Gate::Grant grant;
  };

  void progress() override;
  void release(Request& request) override;
  void on_failure() override { at_gate_.abandon(); }
  bool is_sending_from(const Memory& memory) const override;
  void on_credit(const Credit& credit) override;
  void on_chunk_done(int lane) override;

  bool has_a_credit() const { return credits_in_ != credits_out_; }
  Send* enqueue(const Buffer& buffer, void* step);
  /// Fills `whole` in place, as copying a chunk that was just written stalls the core.
  bool claim_target(const Buffer& buffer, Chunk& whole);
  bool may_go_eagerly(const Buffer& buffer, const Tag& tag);
  void check_the_credit(const Eager& sent, const Credit& credit) const;
  void poll(bool credit_wanted);
  void post_queued();

  Gate::Demand demand(std::uint32_t largest_chunk) const;

  SendWire& wire_ = wire_as<SendWire>();
  Gate::Connection at_gate_;
  Votes& votes_;
  SendAccounting accounting_;

  std::deque<Send> sends_;  // Grows to the most that were ever open; addresses are stable.
  Send* free_send_ = nullptr;
  std::array<Credit, kReceiveSlots> credits_;  // A ring. Only the used part of each is copied.
  std::uint32_t credits_in_ = 0;
  std::uint32_t credits_out_ = 0;
  std::uint32_t claimed_ = 0;            // A bit for each taken target of the oldest credit.
  boost::circular_buffer<Eager> eager_;  // Those whose credits have not come.
  std::optional<int> only_tag_;          // Of the latest credit, if it had one target.

  boost::circular_buffer<Send*> queue_{kMostOpenSends};
  std::vector<boost::circular_buffer<Posted>> lanes_;
  Gate::Grant done_;                 // In the present poll.
  std::optional<Nanoseconds> time_;  // The latest reading of the clock in this call.
};

}  // namespace echelon::plugin
