#include "nccl-plugin/base/name_filter.h"

#include <algorithm>

#include "base/text.h"

namespace echelon::plugin {

NameFilter::NameFilter(std::string_view text) {
  const auto take = [&](char mark) {
    const bool present = text.starts_with(mark);
    if (present) text.remove_prefix(1);
    return present;
  };
  exclude_ = take('^');
  exact_ = take('=');
  for (const std::string& entry : split(text, ',')) {
    // A rail and a plane may follow the port.
    const std::size_t colon = std::min(entry.find(':'), entry.size());
    const std::string rest = entry.substr(std::min(colon + 1, entry.size()));
    const auto port = parse_integer(rest.substr(0, rest.find(':')));
    entries_.push_back(
        {entry.substr(0, colon), port && *port >= 0 ? std::optional<int>(*port) : std::nullopt});
  }
}

bool NameFilter::accepts(std::string_view name, std::optional<int> port) const {
  if (entries_.empty()) return true;
  return exclude_ != std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
           return (exact_ ? name == entry.name : name.starts_with(entry.name)) &&
                  (!entry.port || !port || entry.port == port);
         });
}

}  // namespace echelon::plugin
