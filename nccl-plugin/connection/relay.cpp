#include "nccl-plugin/connection/relay.h"

#include <algorithm>

#include "nccl-plugin/connection/receiver.h"

namespace echelon::plugin {

RelaySender::RelaySender(std::unique_ptr<MessageWire> wire, Gate& gate, Tagger& tagger,
                         const Settings& settings)
    : Relay(std::move(wire)),
      at_gate_(gate),
      accounting_(gate, tagger, settings, wire_, nullptr),
      doubt_(settings.gate.longest_hold / 64) {}

Request* RelaySender::send(const Buffer& buffer, void* step) {
  Request* accepted = nullptr;
  attempt([&] { accepted = pass_on(buffer, step); });
  throw_if_failed();
  return accepted;
}

RelaySender::Relayed* RelaySender::pass_on(const Buffer& buffer, void* step) {
  const SendAccounting::Found found = accounting_.identify(step);
  const Tag& tag = found.tag;
  if (!accounting_.is_due(tag)) return nullptr;
  if (tag.needs_the_gate()) at_gate_.introduce(tag.communicator, tag.priority());
  Gate::Grant grant;
  is_held_ = false;
  if (buffer.size > 0 && accounting_.is_gated(tag) && !may_complete_a_group(buffer)) {
    const Nanoseconds time = gate_time();
    grant = at_gate_.request({tag.communicator, tag.priority(), buffer.size, buffer.size, true}, time);
    // Others do not wait for a send whose receive was missing a moment ago. Later it claims its place again,
    // or it could be passed over for ever.
    if (!grant && time < doubted_until_) at_gate_.withdraw();
    is_held_ = !grant;
    if (is_held_) accounting_.on_held(time);
    if (is_held_) return nullptr;
  }
  Relayed* request = wrap(wire_.send(buffer, step), 1);
  if (request == nullptr || !grant) at_gate_.withdraw();
  doubted_until_ = request == nullptr && grant ? grant.time + doubt_ : Nanoseconds{0};
  if (request == nullptr) {
    if (grant) at_gate_.give_back(grant);
    return nullptr;
  }
  if (grant) accounting_.on_granted(found.progress, grant.time);
  accounting_.on_accepted(found, buffer.size);
  request->grant = grant;

  request->bytes = buffer.size;
  request->receive_tag = buffer.tag;
  return request;
}

/// A vendor may post nothing for a grouped receive until each of its buffers has a send.
bool RelaySender::may_complete_a_group(const Buffer& buffer) const {
  return std::ranges::any_of(requests_, [&](const Relayed& open) {
    return open.inner != nullptr && open.receive_tag != buffer.tag;
  });
}

void RelaySender::on_done(const Relayed& request) {
  accounting_.on_done(request.bytes);
  if (request.grant) at_gate_.acknowledge(request.grant, gate_time());
  if (!is_held_ && !at_gate_.has_bytes_in_flight()) at_gate_.withdraw();
}

Request* RelayReceiver::receive(std::span<const Buffer> buffers, void** steps) {
  note_receive(tagger_, at_gate_, wire_, steps);
  Request* posted = nullptr;
  attempt([&] { posted = wrap(wire_.receive(buffers, steps), buffers.size()); });
  throw_if_failed();
  return posted;
}

Request* RelayReceiver::flush(std::span<const Buffer> buffers) {
  Request* begun = nullptr;
  attempt([&] { begun = wrap(wire_.flush(buffers), 0); });
  throw_if_failed();
  return begun;
}

}  // namespace echelon::plugin
