#include "nccl-plugin/connection/connection.h"

namespace echelon::plugin {

bool Connection::test(Request& request, int* sizes) {
  if (!request.done || !may_report()) {
    attempt([&] { advance(request); });
    if (!request.done) throw_if_failed();
    if (!request.done || (!failure_ && !may_report())) return false;
  }
  for (int i = 0; sizes != nullptr && i < request.count; ++i) sizes[i] = request.sizes[i];
  release(request);
  return true;
}

void Connection::deregister_memory(std::unique_ptr<Memory> memory) {
  std::unique_lock lock(owned_wire_->in_use);
  if (!memory || !is_sending_from(*memory)) return;
  lock.unlock();
  if (!failure_) fail({abi::Result::invalid_usage, "a buffer was deregistered while it was being sent"});
}

/// What arrived before the peer was lost still counts, and a poll takes in only so much.
void Connection::accept_verdict() {
  for (std::uint32_t polls = 0; polls < kReceiveBuffers; ++polls) progress();
  throw Failure(*vigil_->verdict());
}

void Connection::fail(const Failure& failure) {
  const bool blames_the_peer = failure.result() == abi::Result::remote_error;
  failure_.emplace(failure.result(),
                   failure.what() + (blames_the_peer ? owned_wire_->latest_operation.sentence() : ""));
  if (vigil_) vigil_->say_goodbye();  // After which the watchdog leaves the wire alone.
  owned_wire_->abort();
  on_failure();
}

}  // namespace echelon::plugin
