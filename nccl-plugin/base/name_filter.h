#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace echelon::plugin {

/// The syntax of NCCL_IB_HCA and NCCL_SOCKET_IFNAME: an optional '^' to exclude, an optional '='
/// for whole names instead of prefixes, then a comma list of name[:port]. An empty one takes all.
class NameFilter {
 public:
  explicit NameFilter(std::string_view text);
  bool accepts(std::string_view name, std::optional<int> port = std::nullopt) const;

 private:
  struct Entry {
    std::string name;
    std::optional<int> port;
  };

  bool exclude_ = false;
  bool exact_ = false;
  std::vector<Entry> entries_;
};

}  // namespace echelon::plugin
