#pragma once

#include "nccl-plugin/host/shared_folder.h"
#include "scheduler/gate/table.h"

namespace echelon::plugin {

/// A GateTable in memory that a host's processes share, and this process's slot of it.
///
/// The shared folder serves only to find the table, so nothing that happens there harms those who have
/// joined. No descriptor stays open, and a slot is free again however its process ends. A table is never
/// unmapped.
struct SharedTable {
  GateTable& table;
  std::size_t slot;

  /// A host's processes meet if they give the same job and subject, such as a NIC. Throws InputError.
  static SharedTable join(const SharedFolder& folder, const std::string& job, const std::string& subject);
  /// Clears the slots of dead processes, on every table that this one has joined.
  static void clear_the_dead();
  /// Keeps those tables within reach of later processes, also if the folder has been damaged.
  static void keep_the_files();
};

}  // namespace echelon::plugin
