#pragma once

#include "nccl-plugin/transport/wire.h"

namespace echelon::plugin {

/// Always has a credit, and has sent a chunk by the next poll.
class NullWire final : public SendWire {
 public:
  NullWire() : SendWire(plugin::Socket{}) {}

  void abort() noexcept override {}
  void post(const Chunk& /*chunk*/) override { ++posted_; }
  void commit() override {}
  void poll(Events& events, bool credit_wanted) override {
    if (credit_wanted) {
      credit_.slot = credits_++ % kReceiveSlots;
      return events.on_credit(credit_);
    }
    for (; posted_ > 0; --posted_) events.on_chunk_done(0);
  }

 private:
  Credit credit_{0, 1, {Target{.size = kLargestMessage}}};
  std::uint32_t credits_ = 0;
  int posted_ = 0;
};

}  // namespace echelon::plugin
