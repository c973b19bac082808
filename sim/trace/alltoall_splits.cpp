#include "sim/trace/alltoall_splits.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "scheduler/base/text.h"

namespace echelon::sim {
namespace {

/// The bytes between the members of one all-to-all, row by sender.
class PairBytes {
 public:
  explicit PairBytes(std::span<const AlltoallMember> members)
      : members_(members), count_(members.size()), bytes_(count_ * count_) {
    for (std::size_t to = 0; to < count_; ++to) fill_column(to);
    to_bytes();
    // Scaling rows and columns in turn converges on both sets of totals. Senders have the last word.
    constexpr int kRounds = 16;
    for (int round = 0; is_estimated_ && round < kRounds; ++round) {
      fit(false);
      fit(true);
    }
    fit(false);
  }

  AlltoallTraffic traffic() const {
    constexpr double kEvenWithin = 0.005;
    const auto count = static_cast<double>(count_);
    AlltoallTraffic traffic{std::accumulate(bytes_.begin(), bytes_.end(), 0.0) / count, {}, is_estimated_};
    const double even = traffic.mean_bytes / count;
    if (std::ranges::all_of(bytes_, [&](double one) { return std::abs(one - even) <= kEvenWithin * even; }))
      return traffic;
    traffic.shares.reserve(bytes_.size());
    for (const double one : bytes_) traffic.shares.push_back(static_cast<float>(one / traffic.mean_bytes));
    return traffic;
  }

 private:
  std::optional<double> listed(std::size_t member, SplitList Splits::*list, std::size_t peer) const {
    const Splits* splits = members_[member].splits;
    return splits != nullptr ? (splits->*list).at(members_[peer].place, count_) : std::nullopt;
  }

  /// A pair that nobody lists starts at the mean of the others that have its receiver, or else at 1.
  void fill_column(std::size_t to) {
    std::vector<std::size_t> unlisted;
    double sum = 0;
    for (std::size_t from = 0; from < count_; ++from) {
      std::optional<double> split = listed(from, &Splits::sent, to);
      if (!split || !members_[from].is_recorded) {
        const auto received = members_[to].is_recorded ? listed(to, &Splits::received, from) : std::nullopt;
        is_estimated_ = is_estimated_ || !received;
        if (received) split = received;
      }
      if (!split) unlisted.push_back(from);
      sum += bytes_[from * count_ + to] = split.value_or(0);
    }
    const std::size_t known = count_ - unlisted.size();
    for (const std::size_t from : unlisted)
      bytes_[from * count_ + to] = known > 0 ? sum / static_cast<double>(known) : 1;
  }

  /// What a member must receive or send in all. One that repeats another's list sends what that comes to.
  std::optional<double> total_of(std::size_t index, bool receives) const {
    const AlltoallMember& member = members_[index];
    if (receives)
      return member.is_recorded && member.splits != nullptr ? member.splits->received_bytes : std::nullopt;
    return member.is_recorded || !listed(index, &Splits::sent, index) ? member.sent_bytes : std::nullopt;
  }

  std::size_t pair_of(std::size_t member, bool receives, std::size_t peer) const {
    return receives ? peer * count_ + member : member * count_ + peer;
  }

  double sum_of(std::size_t member, bool receives) const {
    double sum = 0;
    for (std::size_t peer = 0; peer < count_; ++peer) sum += bytes_[pair_of(member, receives, peer)];
    return sum;
  }

  /// All of the lists count rows of one width.
  void to_bytes() {
    double bytes = 0;
    double rows = 0;
    for (std::size_t member = 0; member < count_; ++member) {
      for (const bool receives : {false, true}) {
        const auto total = total_of(member, receives);
        bytes += total.value_or(0);
        rows += total ? sum_of(member, receives) : 0;
      }
    }
    for (double& one : bytes_) one *= rows > 0 ? bytes / rows : 0;
  }

  void fit(bool receives) {
    for (std::size_t member = 0; member < count_; ++member) {
      const auto total = total_of(member, receives);
      if (!total) continue;
      const double sum = sum_of(member, receives);
      for (std::size_t peer = 0; peer < count_; ++peer) {
        double& one = bytes_[pair_of(member, receives, peer)];
        one = *total * (sum > 0 ? one / sum : 1 / static_cast<double>(count_));
      }
    }
  }

  std::span<const AlltoallMember> members_;
  std::size_t count_;
  std::vector<double> bytes_;
  bool is_estimated_ = false;
};

}  // namespace

SplitList SplitList::from(std::string_view printed) {
  printed = trim(printed);
  if (printed.size() < 2 || printed.front() != '[' || printed.back() != ']') return {};
  SplitList list;
  for (const std::string& item : split(printed.substr(1, printed.size() - 2), ',')) {
    const auto size = parse_integer(item);
    if (item == "..." && list.is_whole) {
      list.is_whole = false;
    } else if (size && *size >= 0) {
      (list.is_whole ? list.first : list.last).push_back(static_cast<double>(*size));
    } else {
      return {};
    }
  }
  return list;
}

std::optional<double> SplitList::at(std::size_t place, std::size_t ranks) const {
  if (is_whole ? first.size() != ranks : first.size() + last.size() > ranks) return std::nullopt;
  if (place < first.size()) return first[place];
  if (place + last.size() >= ranks) return last[place + last.size() - ranks];
  return std::nullopt;
}

bool SplitList::is_even() const {
  const auto is_as_the_first = [&](double size) { return first.empty() || size == first[0]; };
  return std::ranges::all_of(first, is_as_the_first) && std::ranges::all_of(last, is_as_the_first);
}

AlltoallTraffic alltoall_traffic(std::span<const AlltoallMember> members) {
  return PairBytes(members).traffic();
}

}  // namespace echelon::sim
