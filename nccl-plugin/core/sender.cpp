#include "nccl-plugin/core/sender.h"

#include <fmt/core.h>

#include <algorithm>

#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

Sender::Sender(std::unique_ptr<SendWire> wire, SharedGate& gate, Tagger& tagger, const Settings& settings)
    : wire_(std::move(wire)),
      seat_(gate),
      tagger_(tagger),
      log_sends_(settings.log_sends),
      lanes_(settings.traffic_classes()) {}

Sender::~Sender() {
  leave_gate();
  if (totals_.sends == 0) return;
  log_info(fmt::format(
      "closed connection to {}: sends={} bytes={} attributed={} planned={} gated_chunks={} learned={}",
      wire_->peer(), totals_.sends, totals_.bytes, totals_.attributed, totals_.planned, totals_.gated_chunks,
      totals_.learned));
}

Request* Sender::send(const Buffer& buffer, void* step) {
  Send* accepted = nullptr;
  attempt([&] {
    accepted = enqueue(buffer, step);
    if (accepted != nullptr) post_queued();
  });
  throw_if_failed();
  return accepted;
}

Sender::Send* Sender::enqueue(const Buffer& buffer, void* step) {
  // Asked first, so that a declined send leaves no announcement behind for the next one to find.
  const Tag tag = tagger_.tag_of_send(step);
  Progress* const progress = tagger_.progress_of(tag);
  if (progress != nullptr) progress->on_ready();
  if (credits_.empty()) wire_->poll(*this, true);
  if (tagger_.is_early(tag)) return nullptr;
  if (free_sends_.empty() && sends_.size() == kMostOpenSends) return nullptr;
  std::optional<Chunk> whole = claim_target(buffer);
  if (!whole) return nullptr;
  whole->lane = tag.traffic_class;

  if (free_sends_.empty()) free_sends_.push_back(&sends_.emplace_back());
  Send* send = free_sends_.back();
  free_sends_.pop_back();
  *send = {{.owner = this, .count = 1, .sizes = {static_cast<int>(buffer.size)}}, *whole, tag, progress};
  if (progress != nullptr) {
    progress->sent.fetch_add(static_cast<std::int64_t>(buffer.size), Progress::kRelaxed);
    progress->peers_lap.store(whole->target.news >> Ballot::kBits, Progress::kRelaxed);
  }
  seat_.introduce(tag);
  queue_.push_back(send);

  ++totals_.sends;
  totals_.bytes += buffer.size;
  totals_.attributed += tag.attributed() ? 1 : 0;
  totals_.planned += tag.position >= 0 ? 1 : 0;
  totals_.learned += tag.source == Source::learned ? 1 : 0;
  if (log_sends_) {
    log_info(
        fmt::format("send bytes={} communicator={} operation={} number={} position={} role={} class={} "
                    "source={} urgency={}",
                    buffer.size, tag.communicator, name_of(tag.operation), tag.number, tag.position,
                    name_of(tag.role), tag.traffic_class, name_of(tag.source), tag.urgency.value));
  }
  return send;
}

std::optional<Chunk> Sender::claim_target(const Buffer& buffer) {
  if (credits_.empty()) return std::nullopt;
  const Credit& credit = credits_.front();
  for (std::uint32_t index = 0; index < credit.count; ++index) {
    const Target& target = credit.targets[index];
    if ((claimed_ >> index & 1) != 0 || target.tag != buffer.tag) continue;
    if (buffer.size > target.size) {
      throw Failure(
          abi::Result::invalid_usage,
          fmt::format("oversized send: {} bytes for a receive of {} bytes at peer {}; check that all ranks "
                      "use the same sizes and NCCL settings",
                      buffer.size, target.size, wire_->peer()));
    }
    const Chunk whole{buffer, target, credit.slot, index, 0, static_cast<std::uint32_t>(buffer.size)};
    claimed_ |= 1U << index;
    if (claimed_ + 1 == 1U << credit.count) {
      credits_.pop_front();
      claimed_ = 0;
    }
    return whole;
  }
  return std::nullopt;
}

Gate::Demand Sender::demand() const {
  const Send& head = *queue_.front();
  Gate::Demand demand{head.tag.communicator, head.tag.urgency, 0, head.next.length};
  for (const Send* send : queue_) {
    demand.ready_bytes += send->next.length;
    // Nothing overtakes within a connection, so the head is as urgent as anything behind it.
    demand.urgency = std::min(demand.urgency, send->tag.urgency);
  }
  return demand;
}

void Sender::post_queued() {
  while (!queue_.empty() && wire_->has_room(queue_.front()->next.lane)) {
    Send& send = *queue_.front();
    Chunk chunk = send.next;
    std::optional<Gate::Grant> grant;
    if (chunk.length > 0 && seat_.contested() && send.tag.source != Source::off) {
      const Nanoseconds time = now();
      grant = seat_.request(demand(), time);
      if (!grant && !held_since_) held_since_ = time;
      if (!grant) return;
      if (held_since_ && send.progress != nullptr)
        send.progress->held.fetch_add((time - *held_since_).count(), Progress::kRelaxed);
      held_since_.reset();
      chunk.length = static_cast<std::uint32_t>(grant->bytes);
      chunk.confirm = true;
      ++totals_.gated_chunks;
    }
    boost::circular_buffer<Posted>& lane = lanes_[chunk.lane];
    if (lane.full()) lane.set_capacity(2 * lane.size() + 1);
    lane.push_back({chunk.is_last() ? &send : nullptr, grant});
    send.next.offset += chunk.length;
    send.next.length -= chunk.length;
    if (chunk.is_last()) queue_.pop_front();
    wire_->post(chunk);
  }
  seat_.withdraw();
}

void Sender::progress() {
  wire_->poll(*this, false);
  post_queued();
}

void Sender::on_credit(const Credit& credit) {
  const auto too_large = [](const Target& target) { return target.size > kLargestMessage; };
  if (credit.slot >= kReceiveSlots || credit.count < 1 || credit.count > kMostGroupedReceives ||
      credits_.size() == kReceiveSlots ||
      std::any_of(credit.targets.begin(), credit.targets.begin() + credit.count, too_large)) {
    throw protocol_violation(wire_->peer(), "an impossible credit");
  }
  tagger_.ballot().hear(credit.targets[0].news);
  credits_.push_back(credit);
}

void Sender::on_chunk_done(int lane) {
  const Posted posted = lanes_[lane].front();
  lanes_[lane].pop_front();
  if (posted.grant) seat_.acknowledge(*posted.grant);
  if (posted.finishes != nullptr) posted.finishes->done = true;
}

void Sender::release(Request& request) { free_sends_.push_back(static_cast<Send*>(&request)); }

void Sender::leave_gate() {
  for (auto& lane : lanes_) {
    for (const Posted& posted : lane) {
      if (posted.grant) seat_.abandon(*posted.grant);
    }
    lane.clear();
  }
  seat_.withdraw();
}

}  // namespace echelon::plugin
