#include "nccl-plugin/connection/sender.h"

#include <algorithm>
#include <utility>

namespace echelon::plugin {

Sender::Sender(std::unique_ptr<SendWire> wire, Gate& gate, Tagger& tagger, const Settings& settings,
               NicPaths* paths)
    : SendingEnd(std::move(wire)),
      at_gate_(gate),
      votes_(tagger.votes()),
      accounting_(gate, tagger, settings, wire_, paths),
      eager_(wire_.takes_eager_chunks() ? kReceiveSlots / 2 : 0),
      lanes_(settings.traffic_classes()) {}

Request* Sender::send(const Buffer& buffer, void* step) {
  Send* accepted = nullptr;
  time_.reset();
  attempt([&] {
    accepted = enqueue(buffer, step);
    if (accepted != nullptr) post_queued();
  });
  throw_if_failed();
  return accepted;
}

Sender::Send* Sender::enqueue(const Buffer& buffer, void* step) {
  const SendAccounting::Found found = accounting_.identify(step);
  const auto& [tag, progress] = found;
  if (!has_a_credit()) poll(true);
  if (!accounting_.is_due(tag)) return nullptr;
  if (free_send_ == nullptr) {
    if (sends_.size() == kMostOpenSends) return nullptr;
    free_send_ = &sends_.emplace_back(Send{{.owner = this, .done = true, .count = 1}});
  }
  Send* send = free_send_;
  const bool is_eager = !has_a_credit() && may_go_eagerly(buffer, tag);
  if (is_eager) {
    send->next = {.message = buffer,
                  .receive = static_cast<std::uint32_t>(credits_in_ + eager_.size()),
                  .length = static_cast<std::uint32_t>(buffer.size)};
    eager_.push_back({buffer.size, buffer.tag});
  } else if (!claim_target(buffer, send->next)) {
    return nullptr;
  }
  send->next.is_eager = is_eager;

  free_send_ = send->next_free;
  send->done = false;
  send->sizes[0] = static_cast<int>(buffer.size);
  send->next.lane = tag.traffic_class;
  send->next.priority = tag.source != Source::off ? tag.priority() : Priority{};
  send->tag = tag;
  send->progress = progress;
  accounting_.on_accepted(found, buffer.size);
  if (progress != nullptr && !is_eager)
    progress->peers_iteration.store((send->next.target.news >> Votes::kBits) + 1, Progress::kRelaxed);
  if (tag.needs_the_gate()) at_gate_.introduce(tag.communicator, tag.priority());
  queue_.push_back(send);
  return send;
}

bool Sender::claim_target(const Buffer& buffer, Chunk& whole) {
  if (!has_a_credit()) return false;
  const Credit& credit = credits_[credits_out_ % kReceiveSlots];
  for (std::uint32_t index = 0; index < credit.count; ++index) {
    const Target& target = credit.targets[index];
    if ((claimed_ >> index & 1) != 0 || target.tag != buffer.tag) continue;
    if (buffer.size > target.size) throw oversized_send(buffer.size, target.size, "at peer " + wire_.peer());
    whole.message = buffer;
    whole.target = target;
    whole.receive = credits_out_;
    whole.index = index;
    whole.offset = 0;
    whole.length = static_cast<std::uint32_t>(buffer.size);
    claimed_ |= 1U << index;
    if (claimed_ + 1 == 1U << credit.count) {
      ++credits_out_;
      claimed_ = 0;
    }
    return true;
  }
  return false;
}

bool Sender::may_go_eagerly(const Buffer& buffer, const Tag& tag) {
  return !eager_.full() && only_tag_ == buffer.tag && buffer.size <= kLargestMessage &&
         !accounting_.is_gated(tag);
}

void Sender::check_the_credit(const Eager& sent, const Credit& credit) const {
  const Target& target = credit.targets[0];
  if (credit.count != 1 || target.tag != sent.tag)
    throw Failure(abi::Result::invalid_usage,
                  "receives on this transport must have one buffer, and keep one tag");
  if (sent.size > target.size) throw oversized_send(sent.size, target.size, "at peer " + wire_.peer());
}

Gate::Demand Sender::demand(std::uint32_t largest_chunk) const {
  const Send& head = *queue_.front();
  Gate::Demand demand{head.tag.communicator, head.tag.priority(), 0, largest_chunk};
  for (const Send* send : queue_) demand.add(send->next.length, send->tag.priority());
  return demand;
}

void Sender::post_queued() {
  bool has_posted = false;
  while (!queue_.empty()) {
    Send& send = *queue_.front();
    const std::uint32_t room = wire_.room(send.next.lane);
    if (room == 0) break;
    std::uint32_t length = std::min(room, send.next.length);
    Gate::Grant grant;
    if (send.next.length > 0 && !send.next.is_eager && accounting_.is_gated(send.tag)) {
      const Nanoseconds time = time_ ? *time_ : time_.emplace(gate_time());
      grant = at_gate_.request(demand(length), time);
      if (!grant) {
        accounting_.on_held(time);
        if (has_posted) wire_.commit();
        return;
      }
      accounting_.on_granted(send.progress, time);
      length = grant.bytes;
    }
    Chunk& chunk = send.next;
    const std::uint32_t rest = chunk.length - length;
    chunk.length = length;
    if (room != UINT32_MAX) chunk.behind = rest + (queue_.size() - 1) * chunk.message.size;
    chunk.confirm = static_cast<bool>(grant);
    boost::circular_buffer<Posted>& lane = lanes_[chunk.lane];
    if (lane.full()) lane.set_capacity(2 * lane.size() + 1);
    lane.push_back({rest == 0 ? &send : nullptr, grant});
    if (rest == 0) queue_.pop_front();
    wire_.post(chunk);
    chunk.offset += std::exchange(chunk.length, rest);
    has_posted = true;
  }
  if (has_posted) wire_.commit();
  at_gate_.withdraw();
}

inline void Sender::poll(bool credit_wanted) {
  wire_.poll(*this, credit_wanted);
  if (!done_) return;
  const Gate::Grant done = std::exchange(done_, {});
  at_gate_.needs_the_time(done) ? at_gate_.acknowledge(done, time_.emplace(gate_time()))
                                : at_gate_.acknowledge(done);
}

void Sender::progress() {
  time_.reset();
  poll(false);
  if (!queue_.empty()) post_queued();
}

void Sender::on_credit(const Credit& credit) {
  if (credit.slot != credits_in_ % kReceiveSlots || credit.count < 1 || credit.count > kMostGroupedReceives ||
      credits_in_ - credits_out_ == kReceiveSlots)
    throw protocol_violation(wire_.peer(), "an impossible credit");
  for (const Target& target : std::span(credit.targets).first(credit.count)) {
    if (target.size > kLargestMessage) throw protocol_violation(wire_.peer(), "an impossible credit");
  }
  votes_.hear(credit.targets[0].news);
  only_tag_ = credit.count == 1 ? std::optional(credit.targets[0].tag) : std::nullopt;

  if (!eager_.empty()) {
    check_the_credit(eager_.front(), credit);
    credits_out_ = ++credits_in_;
    return eager_.pop_front();
  }
  Credit& kept = credits_[credits_in_++ % kReceiveSlots];

  kept.count = credit.count;
  kept.targets[0] = credit.targets[0];
  if (credit.count > 1) kept.targets = credit.targets;
}

void Sender::on_chunk_done(int lane) {
  const Posted& posted = lanes_[lane].front();
  if (posted.grant) done_.merge(posted.grant);
  if (posted.finishes != nullptr) {
    posted.finishes->done = true;
    accounting_.on_done(posted.finishes->sizes[0]);
  }
  lanes_[lane].pop_front();
}

bool Sender::is_sending_from(const Memory& memory) const {
  return std::ranges::any_of(
      sends_, [&](const Send& send) { return !send.done && send.next.message.memory == &memory; });
}

void Sender::release(Request& request) {
  auto& send = static_cast<Send&>(request);
  send.next_free = std::exchange(free_send_, &send);
}

}  // namespace echelon::plugin
