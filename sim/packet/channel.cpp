#include "sim/packet/channel.h"

namespace echelon::sim {

/// A ring cannot run ahead of itself, so only chains and trees can fill the next host's buffer.
bool MessageStream::is_ready() const {
  const auto has_brought_it = [&](const MessageStream* source) {
    return source->received + lead > sent || source->received == source->messages();
  };
  const auto has_room = [&](const MessageStream* next) {
    return lead > 0 || sent < next->sent + Channel::kSteps;
  };
  return std::ranges::all_of(sources, has_brought_it) && std::ranges::all_of(dependents, has_room);
}

Channel::Channel(const Place& place) : place_(place), events_(place.nics.events) {
  if (place.gate != nullptr) at_gate_.emplace(*place.gate);
}

void Channel::add(MessageStream& stream) {
  streams_.push_back(&stream);
  wake();
}

bool Channel::poll() {
  take_completions();
  accept_messages();
  const bool is_held = post_chunks();
  return is_held || std::ranges::any_of(lanes_, [](const auto& one) { return one && one->lane.is_timing(); });
}

void Channel::take_completions() {
  Gate::Grant granted;
  for (const std::unique_ptr<Sending>& sending : lanes_) {
    for (std::size_t count = sending ? sending->lane.poll() : 0; count > 0; --count) {
      const auto [finishes, grant] = sending->posted.front();
      sending->posted.pop_front();
      if (grant) granted.merge(grant);
      if (finishes != nullptr) finishes->is_done = true;
    }
  }
  for (; done_ < posted_ && message_at(done_).is_done; ++done_) free_steps_ += message_at(done_).steps;
  if (!granted) return;
  at_gate_->needs_the_time(granted) ? at_gate_->acknowledge(granted, events_.clock())
                                    : at_gate_->acknowledge(granted);
}

void Channel::accept_messages() {
  while (!streams_.empty()) {
    MessageStream& stream = *streams_.front();
    if (std::min(free_steps_, credits_) < stream.steps || !stream.is_ready()) return;
    free_steps_ -= stream.steps;
    credits_ -= stream.steps;
    const auto bytes = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(stream.message_bytes, stream.bytes - stream.sent * stream.message_bytes));
    message_at(accepted_++) = {&stream,         bytes,
                               bytes,           bytes,
                               stream.steps,    stream.traffic_class,
                               stream.priority, stream.is_ordered && at_gate_};
    if (place_.paths != nullptr) place_.paths->keep_to_one_path(false, stream.bars_paths);
    if (at_gate_) at_gate_->introduce(place_.communicator, stream.priority);
    for (const MessageStream* source : stream.sources) {
      if (stream.lead == 0) source->channel->wake();
    }
    if (++stream.sent == stream.messages()) streams_.pop_front();
  }
}

Gate::Demand Channel::demand(std::uint32_t largest_chunk) {
  Gate::Demand demand{place_.communicator, message_at(posted_).priority, 0, largest_chunk};
  for (std::uint64_t number = posted_; number < accepted_; ++number) {
    const Message& message = message_at(number);
    demand.add(message.to_post, message.priority);
  }
  return demand;
}

/// True if the gate holds the next chunk.
bool Channel::post_chunks() {
  while (posted_ < accepted_) {
    Message& message = message_at(posted_);
    lanes_.resize(std::max<std::size_t>(lanes_.size(), message.traffic_class + 1));
    std::unique_ptr<Sending>& sending = lanes_[message.traffic_class];
    if (!sending)
      sending = std::make_unique<Sending>(place_, message.traffic_class, static_cast<Lane::Owner&>(*this));
    std::uint32_t bytes = std::min(sending->lane.room(), message.to_post);
    if (bytes == 0) break;
    Gate::Grant grant;
    if (message.is_ordered && place_.gate->contested()) {
      grant = at_gate_->request(demand(bytes), events_.clock());
      if (!grant) return true;
      bytes = grant.bytes;
    }
    const bool is_last = (message.to_post -= bytes) == 0;
    sending->posted.push_back({is_last ? &message : nullptr, grant});
    sending->lane.post(posted_, message.bytes, bytes, is_last,
                       message.to_post + (accepted_ - posted_ - 1) * message.bytes);
    place_.sender.on_posted();
    posted_ += is_last ? 1 : 0;
  }
  if (at_gate_) at_gate_->withdraw();
  return false;
}

void Channel::on_arrived(std::uint64_t message, std::uint32_t bytes) {
  message_at(message).to_arrive -= bytes;
  const std::uint64_t before = arrived_;
  while (arrived_ < accepted_ && message_at(arrived_).to_arrive == 0) ++arrived_;
  if (arrived_ > before) events_.add(place_.receiver.next_pass(), *this, kSeen, arrived_);
}

void Channel::on_event(int kind, std::uint64_t value) {
  if (kind == kCredit) {
    credits_ += static_cast<int>(value);
    if (!streams_.empty()) wake();
    return;
  }
  for (; seen_ < value; ++seen_) {
    const Message& message = message_at(seen_);
    events_.add(events_.now() + lanes_[message.traffic_class]->lane.delay_back(), *this, kCredit,
                message.steps);
    ++message.stream->received;
    for (const MessageStream* dependent : message.stream->dependents) dependent->channel->wake();
    message.stream->owner->on_received(message.bytes);
  }
}

}  // namespace echelon::sim
