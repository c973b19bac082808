#pragma once

#include <span>

#include "workload/trace/chakra_file.h"
#include "workload/trace/notes.h"

namespace echelon {

/// A Chakra file's edges, by the nodes' places in the file, and an order in which the nodes can run.
class ChakraOrder {
 public:
  /// Among ready nodes, the one with the least id comes first if `by_id`, and otherwise the first in the
  /// file. Control edges that name no other node, or form a cycle, are dropped. Throws InputError for an id
  /// that is used twice, or a cycle of data edges.
  ChakraOrder(const ChakraFile& trace, bool by_id, const std::string& file, Notes& notes);

  const std::vector<std::uint32_t>& nodes() const { return order_; }
  std::span<const std::uint32_t> dependencies(std::uint32_t node) const {
    return {edges_.data() + first_edge_[node], edges_.data() + first_edge_[node + 1]};
  }
  std::optional<std::uint32_t> find(std::uint64_t id) const;

 private:
  /// Returns how many data and control edges name no other node.
  std::pair<std::size_t, std::size_t> resolve(bool with_control);
  bool sort(bool by_id);
  [[noreturn]] void fail_on_cycle(const std::string& file) const;

  const ChakraFile& trace_;
  std::vector<std::pair<std::uint64_t, std::uint32_t>> by_id_;
  std::vector<std::uint32_t> first_edge_;
  std::vector<std::uint32_t> edges_;
  std::vector<std::uint32_t> waits_;
  std::vector<std::uint32_t> order_;
};

}  // namespace echelon
