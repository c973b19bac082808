#pragma once

#include "workload/formats/foreign_topologies.h"

namespace echelon {

/// Collects the switches or blocks of one of Slurm's files, and makes the topology. A block is a leaf switch.
class SlurmTree {
 public:
  struct Switch {
    std::string name;
    SourceLine where;
    bool is_block = false;
    std::vector<std::string> nodes;
    std::vector<std::string> children;
  };

  explicit SlurmTree(const FabricAssumptions& assumed);

  /// The distinct names in a list such as "n[1-4],login". All lists count towards one limit.
  std::vector<std::string> expand(std::string_view list, const SourceLine& where);
  void add(Switch entry);
  Topology build(const std::string& file) &&;

 private:
  struct Vertex {
    NodeIndex index = 0;
    std::vector<std::size_t> parents;
    std::size_t children_left = 0;
    double rate = 0;  ///< Of all its uplinks.
  };

  void drop_descendants();
  void add_root_of_blocks();
  void add_nodes();
  void join_switches();

  FabricAssumptions assumed_;
  int gpus_per_node_;
  std::size_t names_left_;
  Topology topology_;
  std::vector<Switch> switches_;
  std::vector<Vertex> vertices_;  ///< By switch.
  std::unordered_map<std::string, std::size_t> by_name_;
};

}  // namespace echelon
