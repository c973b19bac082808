#include <fmt/core.h>

#include "base/input_error.h"
#include "base/text.h"
#include "sim/packet/nics.h"

namespace echelon::sim {
namespace {

constexpr int kMostRetries = 7;  // NCCL_IB_RETRY_CNT.
/// A long write is acknowledged in parts, so that its timer does not run out.
constexpr std::uint64_t kBytesBetweenAcknowledgements = 256 << 10;

}  // namespace

QueuePair::QueuePair(Nics& nics, const Ends& ends, Owner& owner) : nics_(nics), ends_(ends), owner_(owner) {
  find_routes();
  const FabricRules& rules = nics.topology.fabric;
  if (rules.has_dcqcn) dcqcn_.emplace(rules.dcqcn, nics.topology.links()[route_->link].rate);
}

void QueuePair::find_routes() {
  route_ = &nics_.routes.find(ends_.from, ends_.to, ends_.hash);
  route_back_ = &nics_.routes.find(ends_.to, ends_.from, ends_.hash);
  port_ = &nics_.ports_.try_emplace(route_->link, nics_, route_->link).first->second;
  join_the_port();
}

/// One that DCQCN holds back comes again by itself.
bool QueuePair::wants_a_turn() {
  if (sent_ == posted_) return false;
  if (may_send_at_ <= nics_.events.now()) return true;
  if (!std::exchange(is_resting_, true)) nics_.events.add(may_send_at_, *this, kDue);
  return false;
}

void QueuePair::join_the_port() {
  if (listed_at_ != port_ && wants_a_turn()) port_->add(*this);
}

void QueuePair::post(std::uint64_t write, std::uint32_t bytes) {
  writes_.push_back({write, posted_ += bytes});
  join_the_port();
}

void QueuePair::close() {
  is_closed_ = true;
  listed_at_ = nullptr;
  writes_ = {};
}

Picoseconds QueuePair::delay_back() const {
  return nics_.switches.delay_on(*route_back_, ends_.traffic_class);
}

Seconds QueuePair::shortest_round_trip() const {
  return std::chrono::duration<Picoseconds, std::pico>(nics_.switches.latency_of(*route_) +
                                                       nics_.switches.latency_of(*route_back_));
}

bool QueuePair::is_cut_off() const {
  constexpr double kAll = 0.999;
  return std::max(nics_.switches.loss_on(*route_), nics_.switches.loss_on(*route_back_)) > kAll;
}

void QueuePair::take(Train& train) {
  // A slowed queue pair spaces its packets, so its trains are shorter.
  constexpr double kSlowestForAWholeTrain = 0.25;
  constexpr std::uint64_t kMostShortening = 4;
  const Picoseconds now = nics_.events.now();
  const std::uint64_t mtu = nics_.topology.fabric.mtu.count;
  const double share = dcqcn_ ? dcqcn_->share(now) : 1;
  std::uint64_t bytes = nics_.switches.train_bytes();
  if (share < kSlowestForAWholeTrain) bytes = std::max<std::uint64_t>(bytes / kMostShortening / mtu, 1) * mtu;
  bytes = std::min(bytes, writes_[sending_].end - sent_);
  train = {this,
           route_,
           sent_,
           static_cast<std::uint32_t>(bytes),
           static_cast<std::uint8_t>(ends_.traffic_class),
           sent_ < ever_sent_};
  if (share < 1)
    may_send_at_ = now + picoseconds_of(Bytes{bytes} / nics_.topology.links()[route_->link].rate / share);
  // The timer runs from its latest packet or acknowledgement.
  times_out_at_ = now + picoseconds_of(nics_.topology.fabric.timeout);
  if (!std::exchange(has_a_timer_, true)) nics_.events.add(times_out_at_, *this, kTimer);
  sent_ += bytes;
  ever_sent_ = std::max(ever_sent_, sent_);
  if (sent_ == writes_[sending_].end) ++sending_;
}

/// True if all before it has arrived too.
bool QueuePair::accept(const Train& train) {
  if (train.offset <= received_) {
    beyond_a_gap_.reset();
    received_ = std::max(received_, train.offset + train.bytes);
    auto next = early_.begin();
    for (; next != early_.end() && next->first <= received_; ++next)
      received_ = std::max(received_, next->second);
    early_.erase(early_.begin(), next);
    return true;
  }
  if (nics_.topology.rules.routing == Routing::spraying) {
    early_[train.offset] = train.offset + train.bytes;
    return false;
  }
  // A gap is refused once, and again if the sender has gone back and still left it.
  if (train.offset <= beyond_a_gap_.value_or(UINT64_MAX)) answer(kRefused);
  beyond_a_gap_ = train.offset;
  return false;
}

void QueuePair::on_train(const Train& train) {
  if (is_closed_) return;
  const Picoseconds now = nics_.events.now();
  if (train.is_marked && now >= may_notify_at_) {
    may_notify_at_ = now + picoseconds_of(nics_.topology.fabric.dcqcn.decrease_interval);
    nics_.events.add(now + nics_.switches.latency_of(*route_back_), *this, kNotified);
  }
  const bool is_a_duplicate = train.offset + train.bytes <= received_;
  if (!accept(train)) return;
  const std::size_t first = arriving_;
  for (; arriving_ < writes_.size() && writes_[arriving_].end <= received_; ++arriving_)
    owner_.on_arrived(writes_[arriving_].id);
  if (arriving_ > first || is_a_duplicate || received_ - answered_ >= kBytesBetweenAcknowledgements)
    answer(kAcknowledged);
}

void QueuePair::answer(Event event) {
  answered_ = received_;
  if (!nics_.topology.fabric.faults.empty() && nics_.events.happens(nics_.switches.loss_on(*route_back_)))
    return;
  nics_.events.add(nics_.events.now() + delay_back(), *this, event, received_);
}

void QueuePair::on_acknowledged(std::uint64_t offset) {
  if (offset <= acknowledged_) return;
  acknowledged_ = offset;
  sent_ = std::max(sent_, offset);
  retries_ = 0;
  times_out_at_ = nics_.events.now() + picoseconds_of(nics_.topology.fabric.timeout);
  while (!writes_.empty() && writes_.front().end <= offset) {
    owner_.on_acknowledged(writes_.front().id);
    writes_.pop_front();
    --arriving_;
    sending_ -= sending_ > 0 ? 1 : 0;
  }
}

void QueuePair::go_back() {
  sent_ = acknowledged_;
  sending_ = 0;
  join_the_port();
}

void QueuePair::on_timer() {
  const Picoseconds now = nics_.events.now();
  has_a_timer_ = acknowledged_ < ever_sent_;
  if (!has_a_timer_) return;
  const bool has_run_out = times_out_at_ <= now;
  if (has_run_out) times_out_at_ = now + picoseconds_of(nics_.topology.fabric.timeout);
  nics_.events.add(times_out_at_, *this, kTimer);
  if (!has_run_out) return;
  if (++retries_ <= kMostRetries) return go_back();
  const std::vector<std::string>& names = nics_.topology.names();
  throw InputError(fmt::format(
      "the job would fail: nothing from {} to {} was acknowledged in {} timeouts of {}. A fault has cut "
      "their route, flow control has deadlocked, or the fabric's 'timeout' is too short",
      quote(names[ends_.from]), quote(names[ends_.to]), retries_, to_string(nics_.topology.fabric.timeout)));
}

void QueuePair::on_event(int kind, std::uint64_t value) {
  if (is_closed_) return;
  if (kind == kDue) {
    is_resting_ = false;
    return join_the_port();
  }
  if (kind == kTimer) return on_timer();
  if (kind == kNotified) return dcqcn_->on_notification(nics_.events.now());
  on_acknowledged(value);
  if (kind == kRefused && value == acknowledged_) go_back();
}

}  // namespace echelon::sim
