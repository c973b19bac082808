#include "scheduler/paths/path_set.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace echelon {

PathSet::PathSet(NicPaths& nic, std::string peer, std::size_t lasting)
    : nic_(nic), peer_(std::move(peer)), lasting_(lasting), trial_(nic.nominal, nic.is_nominal_true) {
  std::fill_n(states_.begin(), lasting, State::open);
  nic_.join(peer_);
}

PathSet::~PathSet() {
  nic_.give_back(further_);
  nic_.leave(peer_);
}

void PathSet::on_progress(std::uint64_t bytes, bool was_busy, Nanoseconds now) {
  const std::uint64_t delivered = nic_.delivered.fetch_add(bytes, std::memory_order_relaxed) + bytes;

  was_busy_in_the_pair_ = was_busy_in_the_pair_ || was_busy;
  if (is_in_an_odd_pair_ != nic_.is_in_an_odd_pair()) on_new_pair(now);
  keeps_to_one_path_ = nic_.keeps_to_one_path();
  was_busy = was_busy && !keeps_to_one_path_;
  const bool has_further = further_ > 0;
  // What was posted before it spread says nothing of spreading.
  if (!nic_.wanted)
    trial_.observe(bytes, delivered, was_busy && !(has_further && chooser_.is_idle()), fabric_, now);
  const bool should_spread =
      nic_.wanted ? has_further || was_busy || bytes >= kSustainedBytes : trial_.spreads();
  if (should_spread && !has_further) {
    further_ = nic_.borrow(peer_, lasting_, trial_.share());
    if (further_ == 0) return trial_.give_up();
    if (trial_.is_far()) chooser_.expect(trial_.own_rate(), trial_.round_trip());

    for (std::size_t path = 0; path < lasting_ + further_; ++path) {
      if (path < lasting_) chooser_.enable(path);
      if (states_[path] == State::closed) states_[path] = State::to_open;
    }
  } else if (!should_spread && has_further) {
    nic_.give_back(std::exchange(further_, 0));
    for (std::size_t path = lasting_; path < kMostPaths; ++path) replace(path);
  } else if (trial_.take_a_wish_for_another_path()) {
    if (const std::optional<std::size_t> path = chooser_.take_the_least_used(lasting_)) replace(*path);
  }
}

/// A connection that is left as it is has the same luck on both sides of the comparison.
void PathSet::on_new_pair(Nanoseconds now) {
  // Both sides must bear the pauses alike. The blocks' order keeps within this if no pair is skipped.
  constexpr int kLongestLead = 2;
  is_in_an_odd_pair_ = !is_in_an_odd_pair_;
  const bool may_spread =
      further_ > 0 || (fabric_ != Fabric::one_path && !SpreadTrial::is_one_of_many(trial_.share()));
  if (!std::exchange(was_busy_in_the_pair_, false) || !may_spread || now < next_rehash_) return;
  const int lead = baseline_lead_ + (nic_.keeps_to_one_path() ? 1 : -1);
  if (std::abs(lead) > kLongestLead) return;
  baseline_lead_ = lead;
  for (std::size_t path = 0; path < lasting_; ++path) to_rehash_[path] = true;
  next_rehash_ = now + kBetweenRehashes;
}

void PathSet::on_chunk_done(std::uint64_t bytes, bool has_more_in_flight, Nanoseconds now) {
  // The time of a lone chunk says nothing of the rate, unless it is far longer than a round trip.
  constexpr Nanoseconds kLong = std::chrono::milliseconds(5);
  const bool took_long = now - std::exchange(chunk_done_at_, now) > kLong;
  on_progress(bytes, std::exchange(has_stayed_busy_, has_more_in_flight) || took_long, now);
}

void PathSet::replace(std::size_t path) {
  if (states_[path] == State::closed) return;
  states_[path] = State::to_close;
  chooser_.disable(path);
}

void PathSet::replace_idle_paths() {
  for (std::size_t path = lasting_; path < kMostPaths; ++path) {
    if (states_[path] == State::open && chooser_.is_idle(path)) replace(path);
  }
}

PathSet::State PathSet::state(std::size_t path) const {
  return states_[path] == State::to_close && !chooser_.is_idle(path) ? State::open : states_[path];
}

bool PathSet::has_changes() const {
  return std::ranges::any_of(states_,
                             [](State state) { return state == State::to_open || state == State::to_close; });
}

void PathSet::on_opened(std::size_t path) {
  if (states_[path] != State::to_open) return;
  states_[path] = State::open;
  chooser_.enable(path);
  if (!has_changes()) trial_.on_all_opened();
}

void PathSet::on_closed(std::size_t path) {
  chooser_.disable(path);
  states_[path] = path < lasting_ + further_ ? State::to_open : State::closed;
}

}  // namespace echelon
