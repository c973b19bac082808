#include "sim/packet/lane.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kMostChunksInFlight = 128;
constexpr Picoseconds kMillisecond = 1'000'000'000;
/// The plugin's watchdog looks this often, and then needs three of its quick passes to set a queue pair up.
constexpr Picoseconds kTendingPeriod = 125 * kMillisecond;
constexpr Picoseconds kTimeToOpen = 12 * kMillisecond;
constexpr Picoseconds kLongestSilence = 240 * kMillisecond;
constexpr int kMostDoublings = 10;

}  // namespace

Lane::Lane(Nics& nics, QueuePair::Ends ends, std::span<const std::uint64_t> hashes, NicPaths* paths,
           Owner& owner)
    : nics_(nics), ends_(ends), owner_(owner), lasting_(hashes.size()) {
  for (const std::uint64_t hash : hashes) {
    ends_.hash = hash;
    paths_.push_back({&nics.open(ends_, *this)});
  }
  if (paths == nullptr || lasting_ > PathSet::kMostPaths) return;
  // RoCE does not show how many switches lie before a peer, nor whether they spray.
  const bool may_gain = nics.topology.rules.routing != Routing::destination && lasting_ == 1;
  set_ = std::make_unique<PathSet>(*paths, std::to_string(ends.to), lasting_);
  set_->set_fabric(may_gain ? Fabric::unknown : Fabric::one_path);
  set_->set_round_trip(paths_[0].pair->shortest_round_trip());
  measures_ = may_gain || paths->wanted;
}

std::uint32_t Lane::room() {
  if (chunks_.size() == kMostChunksInFlight) return 0;
  return is_spreading_ ? set_->chooser().room() : UINT32_MAX;
}

void Lane::post(std::uint64_t message, std::uint32_t message_bytes, std::uint32_t bytes, bool is_last,
                std::uint64_t behind) {
  const Nanoseconds now = nics_.events.clock();
  const bool is_measured = measures_ && message_bytes >= PathSet::kSustainedBytes;
  if (is_measured && chunks_.empty()) set_->on_first_chunk(now);
  const bool is_spread = is_measured && is_spreading_;
  const std::size_t index = is_spread ? set_->chooser().post(bytes, behind, now) : next_path_;
  if (!is_spread && is_last) next_path_ = (next_path_ + 1) % lasting_;
  Path& path = paths_[index];
  if (path.in_flight++ == 0) path.heard_at = nics_.events.now();
  path.pair->post(first_chunk_ + chunks_.size(), bytes);
  chunks_.push_back({message, bytes, static_cast<std::uint8_t>(index), is_measured, is_spread});
  is_in_a_message_ = !is_last;
  if (is_measured && is_last) is_spreading_ = set_->spreads();
  if (set_) tend_later();
}

void Lane::on_arrived(std::uint64_t write) {
  Chunk& chunk = chunk_at(write);
  chunk.has_arrived = true;
  owner_.on_arrived(chunk.message, chunk.bytes);
}

void Lane::on_acknowledged(std::uint64_t write) {
  Chunk& chunk = chunk_at(write);
  chunk.is_acknowledged = true;
  --paths_[chunk.path].in_flight;
  paths_[chunk.path].heard_at = nics_.events.now();
  paths_[chunk.path].fruitless_replacements = 0;
  completions_.push_back(write);
  owner_.on_completion();
}

std::size_t Lane::poll() {
  const Nanoseconds now = nics_.events.clock();
  for (const std::uint64_t write : completions_) {
    Chunk& chunk = chunk_at(write);
    chunk.is_done = true;
    if (chunk.is_spread) set_->chooser().on_done(chunk.path, now);
    if (chunk.is_measured)
      set_->on_chunk_done(chunk.bytes, !chunks_.back().is_done && chunks_.back().is_measured, now);
  }
  completions_.clear();
  if (is_spreading_) set_->chooser().on_poll(now);
  const std::uint64_t before = first_chunk_;
  for (; !chunks_.empty() && chunks_.front().is_done; ++first_chunk_) chunks_.pop_front();
  return first_chunk_ - before;
}

void Lane::tend_later() {
  if (std::exchange(will_be_tended_, true)) return;
  const auto phase = static_cast<Picoseconds>(mix(0, ends_.from) % kTendingPeriod);
  const Picoseconds now = nics_.events.now();
  nics_.events.add(now + kTendingPeriod - (now + phase) % kTendingPeriod, *this, kTend);
}

void Lane::tend() {
  const Picoseconds now = nics_.events.now();
  will_be_tended_ = false;
  if (chunks_.empty()) {
    set_->on_progress(0, false, nics_.events.clock());
    if (!is_in_a_message_) is_spreading_ = set_->spreads();
  }
  for (std::size_t index = 0; index < PathSet::kMostPaths; ++index) {
    if (set_->state(index) == PathSet::State::closed) continue;
    paths_.resize(std::max(paths_.size(), index + 1));
    Path& path = paths_[index];
    if (path.is_changing) continue;
    if (set_->state(index) == PathSet::State::to_close) {
      if (path.pair != nullptr) std::exchange(path.pair, nullptr)->close();
      set_->on_closed(index);
    }
    const bool is_new = set_->state(index) == PathSet::State::to_open;
    const Picoseconds patience = kLongestSilence << std::min(path.fruitless_replacements / 2, kMostDoublings);
    path.is_changing = is_new || (path.in_flight > 0 && now - path.heard_at >= patience);
    if (path.is_changing) nics_.events.add(now + kTimeToOpen, *this, is_new ? kOpened : kReplaced, index);
  }
  if (!chunks_.empty() || set_->has_changes()) tend_later();
}

/// The plugin takes the first of a few spare queue pairs that answers.
bool Lane::open(std::size_t path) {
  constexpr int kSpares = 3;
  for (int spare = 0; spare < kSpares; ++spare) {
    ends_.hash = mix(ends_.hash, nics_.events.draw());
    QueuePair* pair = &nics_.open(ends_, *this);
    const bool works = !pair->is_cut_off();
    if (works) std::swap(pair, paths_[path].pair);
    if (pair != nullptr) pair->close();
    if (works) return true;
  }
  return false;
}

void Lane::send_again(std::size_t path) {
  ++paths_[path].fruitless_replacements;
  paths_[path].heard_at = nics_.events.now();
  for (std::uint64_t write = first_chunk_; write < first_chunk_ + chunks_.size(); ++write) {
    const Chunk& chunk = chunk_at(write);
    if (chunk.path != path || chunk.is_acknowledged) continue;
    chunk.has_arrived ? on_acknowledged(write) : paths_[path].pair->post(write, chunk.bytes);
  }
}

void Lane::on_event(int kind, std::uint64_t value) {
  if (kind == kTend) return tend();
  paths_[value].is_changing = false;
  if (!open(value)) return;
  if (kind == kOpened) return set_->on_opened(value);
  send_again(value);
  set_->replace_idle_paths();
  tend_later();
}

}  // namespace echelon::sim
