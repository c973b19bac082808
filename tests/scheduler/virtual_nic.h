#pragma once

#include <algorithm>
#include <deque>
#include <limits>

#include "scheduler/gate/gate.h"

namespace echelon::testing {

/// A gate in front of one FIFO link, in virtual time.
class VirtualNic {
 public:
  static constexpr std::uint64_t kEndless = std::numeric_limits<std::int64_t>::max();

  struct Flow {
    CommunicatorId communicator;
    Precedence precedence;
    std::unique_ptr<Gate::Connection> connection;
    Nanoseconds round_trip;
    std::uint64_t backlog = 0;
    std::uint64_t delivered = 0;
    std::optional<BitRate> far_bottleneck;
    bool polled = true;    ///< False: its thread has stopped.
    bool answered = true;  ///< False: its peer has.
    Nanoseconds far_free_at{0};
    std::deque<std::pair<Nanoseconds, Gate::Grant>> in_flight;
  };

  VirtualNic(BitRate rate, Nanoseconds round_trip, const GateConfig& config = {})
      : config_(config), rate_(rate), round_trip_(round_trip), tick_(time_of(2048, rate)) {}

  /// Each process has a scale of its own.
  Flow& add(CommunicatorId communicator, Urgency urgency, std::uint64_t backlog, std::uint32_t process = 0,
            std::uint8_t level = 0) {
    while (gates_.size() <= process) gates_.emplace_back(config_, *board, gates_.size());
    Flow& flow = flows_.emplace_back(Flow{communicator,
                                          {urgency, process, level},
                                          std::make_unique<Gate::Connection>(gates_[process]),
                                          round_trip_,
                                          backlog});
    flow.connection->introduce(communicator, flow.precedence);
    return flow;
  }

  /// Runs for as long as the link needs for `bytes`. Deliveries, the peak in flight and the least budget
  /// count from here.
  void run_for(std::uint64_t bytes) {
    for (Flow& flow : flows_) flow.delivered = 0;
    peak_in_flight = 0;
    least_budget = kEndless;
    for (const Nanoseconds end = now_ + time_of(bytes, rate_); now_ < end; now_ += tick_) {
      for (Flow& flow : flows_) poll(flow);
      peak_in_flight = std::max(peak_in_flight, in_flight_);
      least_budget = std::min(least_budget, gates_[0].budget());
      peak_budget_ever = std::max(peak_budget_ever, gates_[0].budget());
    }
  }

  void set_rate(BitRate rate) { rate_ = rate; }

  /// All that has left the NIC.
  double bytes_carried() const {
    return static_cast<double>(posted_) -
           Seconds(std::max(free_at_ - now_, {})).count() * rate_.bytes_per_second();
  }

  std::unique_ptr<Board> board = std::make_unique<Board>();
  std::uint64_t peak_in_flight = 0;
  std::uint64_t least_budget = 0;
  std::uint64_t peak_budget_ever = 0;

 private:
  static Nanoseconds time_of(std::uint64_t bytes, BitRate rate) {
    return std::chrono::duration_cast<Nanoseconds>(Bytes{bytes} / rate);
  }

  void poll(Flow& flow) {
    if (!flow.polled) return;
    for (; flow.answered && !flow.in_flight.empty() && flow.in_flight[0].first <= now_;
         flow.in_flight.pop_front()) {
      const Gate::Grant& grant = flow.in_flight[0].second;
      Gate::Connection& connection = *flow.connection;
      connection.needs_the_time(grant) ? connection.acknowledge(grant, now_) : connection.acknowledge(grant);
      flow.delivered += grant.bytes;
      in_flight_ -= grant.bytes;
    }
    while (flow.backlog > 0 && !flow.connection->is_still_held()) {
      const std::uint64_t ready = std::min<std::uint64_t>(flow.backlog, 16 << 20);
      const auto grant = flow.connection->request({flow.communicator, flow.precedence, ready, ready}, now_);
      if (!grant) return;
      flow.backlog -= grant.bytes;
      in_flight_ += grant.bytes;
      posted_ += grant.bytes;
      free_at_ = std::max(free_at_, now_) + time_of(grant.bytes, rate_);
      flow.far_free_at = std::max(flow.far_free_at, free_at_);
      if (flow.far_bottleneck) flow.far_free_at += time_of(grant.bytes, *flow.far_bottleneck);
      flow.in_flight.emplace_back(flow.far_free_at + flow.round_trip, grant);
    }
  }

  GateConfig config_;
  BitRate rate_;
  Nanoseconds round_trip_;
  Nanoseconds tick_;
  Nanoseconds now_{0};
  Nanoseconds free_at_{0};
  std::uint64_t in_flight_ = 0;
  std::uint64_t posted_ = 0;
  std::deque<Gate> gates_;
  std::deque<Flow> flows_;
};

}  // namespace echelon::testing
