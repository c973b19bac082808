#include "nccl-plugin/transport/tcp/outgoing_stream.h"

#include <algorithm>
#include <utility>

namespace echelon::plugin {

Socket OutgoingStream::move_to(Socket socket) {
  written_ = acknowledged_;
  written_frames_ = booked_bytes_ = 0;
  timer_ = {};
  taken_ = {};
  return std::exchange(socket_, std::move(socket));
}

std::uint64_t OutgoingStream::push(const ChunkHeader& header, const std::byte* payload) {
  pushed_ += sizeof header + header.length;
  frames_.push_back({header, payload, pushed_});
  return pushed_;
}

/// How many of `wanted` bytes the pacer lets it write now.
std::size_t OutgoingStream::allowance(std::size_t wanted) {
  if (pacer_ == nullptr) return wanted;
  if (booked_bytes_ == 0) {
    booked_bytes_ = std::min(wanted, Pacer::kTurnBytes + sizeof(ChunkHeader));
    booked_for_ = pacer_->book(booked_bytes_);
  }
  return now() >= booked_for_ ? booked_bytes_ : 0;
}

/// If the host's full queue refuses a socket's first packet, the kernel tries again only after 200 ms. A tiny
/// packet still fits, and its acknowledgement brings the next try.
bool OutgoingStream::header_goes_alone(const Frame& frame) {
  constexpr std::uint32_t kSmall = 1024;
  constexpr Nanoseconds kIdle = std::chrono::milliseconds(1);
  if (frame.header.length <= kSmall) return false;
  const Nanoseconds time = now();
  return time - std::exchange(written_at_, time) > kIdle;
}

void OutgoingStream::write(bool is_one_of_several) {
  while (written_frames_ < frames_.size()) {
    Frame& frame = frames_[written_frames_];
    const std::size_t done = frame.size() - (frame.end - written_);
    std::size_t allowed = allowance(frame.size() - done);
    if (allowed == 0) break;
    if (done == 0 && header_goes_alone(frame)) allowed = std::min(allowed, sizeof frame.header);
    const std::size_t header_done = std::min(done, sizeof frame.header);
    const std::size_t header_part = std::min(sizeof frame.header - header_done, allowed);
    const std::size_t written = socket_.write(std::array{
        iovec{bytes_of(frame.header).data() + header_done, header_part},
        iovec{const_cast<std::byte*>(frame.payload) + (done - header_done), allowed - header_part}});
    if (pacer_ != nullptr) booked_bytes_ -= written;
    written_ += written;
    if (written < allowed) break;
    if (written_ < frame.end) continue;
    timer_.on_chunk_written(socket_, is_one_of_several);
    ++written_frames_;
  }
  if (!keeps_chunks_) forget_up_to(written_);
}

void OutgoingStream::forget_up_to(std::uint64_t position) {
  for (; written_frames_ > 0 && frames_.front().end <= position; --written_frames_) frames_.pop_front();
}

void OutgoingStream::read_acknowledgements() {
  if (acknowledged_ == written_) return;
  // The kernel's count includes a greeting that is still on its way.
  acknowledged_ = written_ - std::min(unacknowledged_bytes(socket_), written_ - acknowledged_);
  forget_up_to(acknowledged_);
}

Delivery OutgoingStream::take_delivery() {
  const Delivery all = delivery_of(socket_);
  if (all.bytes <= taken_.bytes) return {};
  const Delivery before = std::exchange(taken_, all);
  return {all.bytes - before.bytes, std::max(all.busy - before.busy, Nanoseconds{0})};
}

void OutgoingStream::release(std::uint64_t end) {
  const auto frame = std::ranges::lower_bound(frames_, end, {}, &Frame::end);
  if (frame == frames_.end() || frame->end != end) return;
  frame->copy.assign(frame->payload, frame->payload + frame->header.length);
  frame->payload = frame->copy.data();
}

}  // namespace echelon::plugin
