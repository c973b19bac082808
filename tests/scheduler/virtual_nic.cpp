#include "tests/scheduler/virtual_nic.h"

#include <algorithm>

namespace echelon::testing {
namespace {

double nanoseconds_for(std::uint64_t bytes, BitRate rate) { return 1e9 * (Bytes{bytes} / rate).count(); }

}  // namespace

std::uint64_t VirtualNic::Thread::delivered() const {
  std::uint64_t total = 0;
  for (const Flow& flow : flows) total += flow.delivered;
  return total;
}

VirtualNic::Thread& VirtualNic::add_thread(Priority priority, Nanoseconds loop) {
  while (gates_.size() <= priority.scope)
    gates_.emplace_back(shape_.config, shape_.nominal, *table, gates_.size());
  Thread& thread = threads_.emplace_back(static_cast<CommunicatorId>(threads_.size() + 1), priority, loop);
  thread.next_poll = now_ + Nanoseconds(random_() % loop.count());
  return thread;
}

VirtualNic::Flow& VirtualNic::add_flow(Thread& thread, Nanoseconds round_trip, std::uint64_t backlog) {
  Flow& flow = thread.flows.emplace_back();
  flow.round_trip = round_trip;
  flow.backlog = backlog;
  flow.connection = std::make_unique<Gate::Connection>(gates_[thread.priority.scope]);
  flow.connection->introduce(thread.communicator, thread.priority);
  return flow;
}

double VirtualNic::run_for(Nanoseconds span) {
  for (Thread& thread : threads_) {
    for (Flow& flow : thread.flows) flow.delivered = 0;
  }
  const double before = carried_;
  for (const Nanoseconds end = now_ + span; now_ < end;) step(end);
  return carried_ - before;
}

Nanoseconds VirtualNic::time_a_send(Flow& flow, std::uint64_t bytes) {
  const Nanoseconds began = now_;
  flow.backlog = flow.message_bytes = flow.window = bytes;
  while (!flow.is_idle()) step(Nanoseconds::max());
  return flow.last_delivery - began;
}

void VirtualNic::step(Nanoseconds limit) {
  Thread& thread = *std::ranges::min_element(threads_, {}, &Thread::next_poll);
  now_ = std::min(thread.next_poll, limit);
  transmit(static_cast<double>(now_.count()));
  if (now_ < thread.next_poll) return;
  thread.next_poll += thread.loop * (900 + random_() % 201) / 1000;
  if (!thread.polled) return;
  for (Flow& flow : thread.flows) poll(thread, flow);
}

void VirtualNic::transmit(double until) {
  constexpr std::uint64_t kTurn = 32 << 10;
  while (!to_serve_.empty() && free_at_ <= until) {
    Flow& flow = *to_serve_.front();
    Flow::Chunk& chunk = flow.chunks[flow.sent_chunks];
    const std::uint64_t bytes = std::min(chunk.unsent, kTurn);
    free_at_ += nanoseconds_for(bytes, shape_.rate);
    carried_ += static_cast<double>(bytes);
    queued_ -= bytes;
    flow.far_free_at = std::max(flow.far_free_at, free_at_);
    if (flow.far_bottleneck) flow.far_free_at += nanoseconds_for(bytes, *flow.far_bottleneck);
    const bool is_sent = (chunk.unsent -= bytes) == 0;
    if (is_sent) {
      chunk.acknowledged_at = flow.far_free_at + static_cast<double>(flow.round_trip.count());
      ++flow.sent_chunks;
    }
    if (is_sent || shape_.serves_in_turn) to_serve_.pop_front();
    if (shape_.serves_in_turn && flow.sent_chunks < flow.chunks.size()) to_serve_.push_back(&flow);
  }
  free_at_ = std::max(free_at_, until);
}

void VirtualNic::poll(const Thread& thread, Flow& flow) {
  Gate::Connection& connection = *flow.connection;
  Gate::Grant done;
  while (flow.answered && flow.sent_chunks > 0 &&
         flow.chunks.front().acknowledged_at <= static_cast<double>(now_.count())) {
    const Gate::Grant& grant = flow.chunks.front().grant;
    done.merge(grant);
    flow.delivered += grant.bytes;
    flow.last_delivery = now_;
    flow.open -= flow.chunks.front().ends_a_message_of;
    flow.chunks.pop_front();
    --flow.sent_chunks;
  }
  if (done && shape_.is_gated)
    connection.needs_the_time(done) ? connection.acknowledge(done, now_) : connection.acknowledge(done);
  while (flow.backlog > 0 && flow.open < flow.window) {
    const std::uint64_t size = flow.messages.emplace_back(std::min(flow.backlog, flow.message_bytes));
    flow.backlog -= size;
    flow.open += size;
    flow.ready += size;
  }
  while (flow.ready > 0) {
    const std::uint64_t rest = flow.messages.front() - flow.posted_of_the_first;
    const Gate::Grant grant =
        shape_.is_gated ? connection.request({thread.communicator, thread.priority, flow.ready, rest}, now_)
                        : Gate::Grant{now_, static_cast<std::uint32_t>(rest)};
    if (!grant) return;
    if (!shape_.serves_in_turn || flow.sent_chunks == flow.chunks.size()) to_serve_.push_back(&flow);
    flow.chunks.push_back({grant, grant.bytes, grant.bytes == rest ? flow.messages.front() : 0});
    flow.ready -= grant.bytes;
    queued_ += grant.bytes;
    flow.posted_of_the_first = grant.bytes == rest ? 0 : flow.posted_of_the_first + grant.bytes;
    if (grant.bytes == rest) flow.messages.pop_front();
  }
  connection.withdraw();
}

}  // namespace echelon::testing
