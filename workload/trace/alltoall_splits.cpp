#include "workload/trace/alltoall_splits.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace echelon {
namespace {

/// The bytes between the members of one all-to-all, row by sender.
class PairBytes {
 public:
  explicit PairBytes(std::span<const AlltoallMember> members)
      : members_(members), count_(members.size()), bytes_(count_ * count_), is_recorded_(bytes_.size()) {
    fill_gaps(read_lists());
    is_estimated_ = std::find(is_recorded_.begin(), is_recorded_.end(), false) != is_recorded_.end();
    const double unit = bytes_in_a_split(true).value_or(bytes_in_a_split(false).value_or(0));
    for (double& one : bytes_) one *= unit;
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

  /// Returns which pairs no list has.
  std::vector<bool> read_lists() {
    std::vector<bool> gaps(bytes_.size());
    for (std::size_t pair = 0; pair < bytes_.size(); ++pair) {
      const std::size_t from = pair / count_;
      const std::size_t to = pair % count_;
      const auto sent = listed(from, &Splits::sent, to);
      auto split = members_[from].is_recorded ? sent : std::nullopt;
      if (!split && members_[to].is_recorded) split = listed(to, &Splits::received, from);
      is_recorded_[pair] = split.has_value();
      gaps[pair] = !split && !sent;
      bytes_[pair] = split.value_or(sent.value_or(0));
    }
    return gaps;
  }

  /// A gap starts at the mean of the pairs that have its receiver, or else of all pairs. It is never zero,
  /// which no scaling could raise.
  void fill_gaps(const std::vector<bool>& gaps) {
    const auto known = static_cast<double>(std::count(gaps.begin(), gaps.end(), false));
    const double total = std::accumulate(bytes_.begin(), bytes_.end(), 0.0);
    for (std::size_t to = 0; to < count_; ++to) {
      double senders = 0;
      for (std::size_t from = 0; from < count_; ++from) senders += gaps[from * count_ + to] ? 0 : 1;
      const Line line = line_of(to, true);
      const double sum = line.recorded + line.estimated;
      const double mean = sum > 0 ? sum / senders : total > 0 ? total / known : 1;
      for (std::size_t from = 0; from < count_; ++from) {
        if (gaps[from * count_ + to]) bytes_[from * count_ + to] = mean;
      }
    }
  }

  /// What a member must receive or send in all. One that repeats another's whole list sends what that comes
  /// to.
  std::optional<double> total_of(std::size_t index, bool receives) const {
    const AlltoallMember& member = members_[index];
    if (member.splits == nullptr) return receives ? std::nullopt : member.sent_bytes;
    if (receives) return member.is_recorded ? member.splits->received_bytes : std::nullopt;
    const SplitList& sent = member.splits->sent;
    return member.is_recorded || !sent.is_whole || sent.first.size() != count_ ? member.sent_bytes
                                                                               : std::nullopt;
  }

  std::size_t pair_of(std::size_t member, bool receives, std::size_t peer) const {
    return receives ? peer * count_ + member : member * count_ + peer;
  }

  /// The sums of a member's row or column.
  struct Line {
    double recorded = 0;
    double estimated = 0;
  };

  Line line_of(std::size_t member, bool receives) const {
    Line line;
    for (std::size_t peer = 0; peer < count_; ++peer) {
      const std::size_t pair = pair_of(member, receives, peer);
      (is_recorded_[pair] ? line.recorded : line.estimated) += bytes_[pair];
    }
    return line;
  }

  /// All of the lists count rows of one width. It is `exact` if taken only from lines with no estimate.
  std::optional<double> bytes_in_a_split(bool exact) const {
    double bytes = 0;
    double splits = 0;
    for (std::size_t member = 0; member < count_; ++member) {
      for (const bool receives : {false, true}) {
        const auto total = total_of(member, receives);
        const Line line = line_of(member, receives);
        if (!total || (exact && line.estimated > 0)) continue;
        bytes += *total;
        splits += line.recorded + line.estimated;
      }
    }
    return splits > 0 ? std::optional(bytes / splits) : std::nullopt;
  }

  /// A line's estimates take what its recorded pairs leave of its total. Those change only if that cannot be.
  void fit(bool receives) {
    for (std::size_t member = 0; member < count_; ++member) {
      const auto total = total_of(member, receives);
      if (!total) continue;
      const auto [recorded, estimated] = line_of(member, receives);
      const double kept = estimated > 0 ? std::min(recorded, *total) : *total;
      for (std::size_t peer = 0; peer < count_; ++peer) {
        const std::size_t pair = pair_of(member, receives, peer);
        if (recorded + estimated == 0) {
          bytes_[pair] = *total / static_cast<double>(count_);
        } else if (bytes_[pair] > 0) {
          bytes_[pair] *= is_recorded_[pair] ? kept / recorded : (*total - kept) / estimated;
        }
      }
    }
  }

  std::span<const AlltoallMember> members_;
  std::size_t count_;
  std::vector<double> bytes_;
  std::vector<bool> is_recorded_;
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

}  // namespace echelon
