#include "nccl-plugin/transport/packet/outflow.h"

#include <algorithm>
#include <bit>

namespace echelon::plugin {
namespace {

template <typename T>
void push_growing(boost::circular_buffer<T>& ring, const T& value) {
  if (ring.full()) ring.set_capacity(2 * ring.size() + 8);
  ring.push_back(value);
}

}  // namespace

void Outflow::push(const Piece& piece) {
  if (is_idle() || piece.priority.is_before(priority_)) priority_ = piece.priority;
  push_growing(waiting_, piece);
  waiting_bytes_ += piece.bytes.size();
}

Outflow::Segment* Outflow::find(std::uint32_t sequence) {
  const std::uint32_t place = sequence - first_sequence_;
  return place < window_.size() ? &window_[place] : nullptr;
}

bool Outflow::can_send() {
  while (!lost_.empty()) {
    const Segment* segment = find(lost_.front());
    if (segment != nullptr && segment->state == State::lost) break;
    lost_.pop_front();
  }
  if (!lost_.empty() && owes_a_probe_) return true;
  if (lost_.empty() && (waiting_.empty() || window_.size() == CongestionWindow::kLargest)) return false;
  if (lost_.empty() && paths_ && !paths_->has_room()) return false;
  if (in_flight_ >= congestion_.packets()) congestion_.on_window_full();
  return in_flight_ < limit();
}

std::uint32_t Outflow::cut_segment(Nanoseconds now) {
  Piece& rest = waiting_.front();
  Segment segment{rest, rest.bytes.size() <= largest_payload_};
  const std::size_t bytes = std::min(rest.bytes.size(), largest_payload_);
  if (paths_) segment.ticket = paths_->issue(bytes, rest.bytes.size(), waiting_bytes_, now);
  waiting_bytes_ -= bytes;
  if (segment.ends_its_piece) {
    waiting_.pop_front();
  } else {
    segment.piece.bytes = rest.bytes.first(largest_payload_);
    rest.bytes = rest.bytes.subspan(largest_payload_);
    rest.offset += largest_payload_;
    congestion_.on_large_message();
  }
  push_growing(window_, segment);
  return first_sequence_ + window_.size() - 1;
}

Outflow::Outgoing Outflow::next(Nanoseconds now) {
  constexpr std::uint32_t kMostUnrequested = 16;
  const bool is_a_repeat = !lost_.empty();
  const std::uint32_t sequence = is_a_repeat ? lost_.front() : cut_segment(now);
  if (is_a_repeat) lost_.pop_front();
  Segment& segment = *find(sequence);
  segment.state = State::in_flight;
  segment.serial = next_serial_++;
  segment.sent_at = now;
  if (is_a_repeat && paths_) segment.ticket = paths_->reissue(segment.ticket, stalled_for_);
  push_growing(transmissions_, {sequence, segment.serial, now});
  if (in_flight_++ == 0) timer_began_ = now;
  owes_a_probe_ = false;

  const bool requests = is_a_repeat || segment.ends_its_piece || (paths_ && paths_->has_ended_a_train()) ||
                        ++unrequested_ >= std::min(limit() / 4, kMostUnrequested);
  if (requests) unrequested_ = 0;
  return {{.kind = requests ? PacketKind::data_to_acknowledge : PacketKind::data,
           .buffer = segment.piece.buffer,
           .sequence = sequence,
           .serial = segment.serial,
           .offset_or_marks = segment.piece.offset,
           .size_or_window = segment.piece.message_size},
          segment.piece.bytes,
          segment.ticket.port};
}

std::uint32_t Outflow::deliver(Segment& segment, Nanoseconds now) {
  if (segment.state == State::in_flight) --in_flight_;
  if (std::exchange(segment.state, State::delivered) == State::delivered) return 0;
  if (!paths_) return 1;
  paths_->on_delivered(segment.ticket, segment.piece.bytes.size(), now);
  latest_on_[segment.ticket.path] = {segment.ticket.port, segment.serial};
  return 1;
}

bool Outflow::on_acknowledgement(const Packet& packet, Nanoseconds now) {
  const PacketHeader& header = packet.header;
  if (is_after(first_sequence_, header.sequence)) return true;  // A later one has passed it.
  const std::size_t whole = header.sequence - first_sequence_;
  if (whole > window_.size() || !is_after(next_serial_, header.serial)) return false;
  std::uint32_t delivered = 0;
  for (std::size_t place = 0; place < whole; ++place) delivered += deliver(window_[place], now);
  for (std::size_t byte = 0; byte < packet.payload.size(); ++byte) {
    for (auto bits = static_cast<unsigned>(packet.payload[byte]); bits != 0; bits &= bits - 1) {
      const std::size_t place = whole + 8 * byte + std::countr_zero(bits);
      if (place >= window_.size()) return false;
      delivered += deliver(window_[place], now);
    }
  }
  if (delivered > 0) {
    timer_began_ = now;
    stalled_for_ = {};
    probes_ = 0;
  }
  const std::uint32_t marked = is_after(header.offset_or_marks, marks_) ? header.offset_or_marks - marks_ : 0;
  marks_ += marked;
  congestion_.on_delivered(delivered, marked);
  if (is_after(header.serial, highest_seen_)) {
    highest_seen_ = header.serial;
    peers_window_ = std::max(header.size_or_window, 1U);
    if (const std::uint32_t age = next_serial_ - highest_seen_; age <= transmissions_.size())
      congestion_.on_round_trip(transmissions_[transmissions_.size() - age].at, header.buffer, now);
  }
  find_losses(now);
  if (!is_after(round_ends_, highest_seen_)) {
    congestion_.end_round();
    round_ends_ = next_serial_;
  }
  retire();
  if (paths_) paths_->on_progress(waiting_bytes_ + window_.size() * largest_payload_, packet.routers, now);
  return true;
}

void Outflow::declare_lost(std::uint32_t sequence) {
  Segment& segment = *find(sequence);
  segment.state = State::lost;
  if (paths_) paths_->on_lost(segment.ticket);
  --in_flight_;
  push_growing(lost_, sequence);
}

/// A packet is lost once several that were sent later on its path have arrived, or one has and it is overdue.
/// Those on other paths may pass it by much more.
bool Outflow::is_lost(const Segment& segment, Nanoseconds now) const {
  constexpr std::uint32_t kMostPassing = 3;
  constexpr Nanoseconds kLongestDetour = std::chrono::milliseconds(50);
  const Nanoseconds age = now - segment.sent_at;
  if (!is_after(highest_seen_, segment.serial)) return false;
  std::uint32_t latest = highest_seen_;
  if (segment.ticket.train != 0 || (paths_ && paths_->spreads())) {
    const auto [port, serial] = latest_on_[segment.ticket.path];
    if (port != segment.ticket.port || !is_after(serial, segment.serial))
      return age >= kLongestDetour + 2 * congestion_.reordering_limit();
    latest = serial;
  }
  return latest - segment.serial >= kMostPassing || age >= congestion_.reordering_limit();
}

void Outflow::find_losses(Nanoseconds now) {
  for (; !transmissions_.empty(); transmissions_.pop_front()) {
    const auto [sequence, serial, at] = transmissions_.front();
    const Segment* segment = find(sequence);
    if (segment == nullptr || segment->state != State::in_flight || segment->serial != serial) continue;
    if (!is_lost(*segment, now)) return;

    declare_lost(sequence);
    congestion_.on_lost();
  }
}

void Outflow::retire() {
  for (; !window_.empty() && window_.front().state == State::delivered; ++first_sequence_) {
    const bool ended_a_piece = window_.front().ends_its_piece;
    window_.pop_front();
    if (!ended_a_piece) continue;
    ++done_;
    if (is_idle()) continue;
    priority_ = (window_.empty() ? waiting_.front() : window_.front().piece).priority;
    for (const Piece& piece : waiting_) {
      if (piece.priority.is_before(priority_)) priority_ = piece.priority;
    }
  }
}

/// A probe repeats the oldest packet, and its acknowledgement shows which of the others were lost.
void Outflow::check_timer(Nanoseconds now) {
  constexpr Nanoseconds kLongestTimeout = std::chrono::milliseconds(200);
  constexpr int kProbesOfAnOutage = 6;
  if (paths_) paths_->on_poll(now);
  const Nanoseconds timeout =
      std::min(congestion_.probe_timeout() * (1 << std::min(probes_, 8)), kLongestTimeout);
  if (window_.empty() || now - timer_began_ < timeout) return;
  timer_began_ = now;
  stalled_for_ += timeout;
  if (++probes_ == kProbesOfAnOutage) congestion_.on_outage();
  if (window_.front().state == State::in_flight) declare_lost(first_sequence_);
  owes_a_probe_ = true;
}

}  // namespace echelon::plugin
