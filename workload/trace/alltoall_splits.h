#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace echelon {

/// PyTorch's sizes for each rank of a group, in the group's order. They count a tensor's rows, so only their
/// proportions are known. A profile prints no more than 30 of them.
struct SplitList {
  std::vector<double> first;
  std::vector<double> last;  ///< Those after the dots, in a list that is cut short.
  bool is_whole = true;

  /// From text like "[4, 0, 2]" or "[4, 0, ..., 2]". Anything else gives an empty list.
  static SplitList from(std::string_view printed);
  /// Absent if the list leaves it out, or is not of a group with so many ranks.
  std::optional<double> at(std::size_t place, std::size_t ranks) const;
  /// As far as it shows.
  bool is_even() const;
};

/// What one rank's trace says of its part in an all-to-all.
struct Splits {
  SplitList sent;
  SplitList received;
  std::optional<double> received_bytes;

  /// For a rank that sends `bytes`, as all of the others do.
  bool may_be_uneven(double bytes) const {
    return !sent.is_even() || !received.is_even() || received_bytes.value_or(bytes) != bytes;
  }
};

struct AlltoallMember {
  std::optional<double> sent_bytes;
  const Splits* splits = nullptr;
  std::size_t place = 0;    ///< In the lists.
  bool is_recorded = true;  ///< Otherwise it repeats another rank.
};

struct AlltoallTraffic {
  double mean_bytes = 0;      ///< That a member sends.
  std::vector<float> shares;  ///< As Transfer's splits, in the members' order. Empty if they are even.
  bool is_estimated = false;  ///< No recorded rank lists some of the pairs.
};

/// A pair's bytes come from its sender's list, or else its receiver's. Pairs that neither lists are fitted to
/// what each member sends and receives in all.
AlltoallTraffic alltoall_traffic(std::span<const AlltoallMember> members);

}  // namespace echelon
