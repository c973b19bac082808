#pragma once

#include "nccl-plugin/host/shared_folder.h"
#include "scheduler/gate/table.h"

namespace echelon::plugin {

/// A GateTable in a file of the shared folder, and this process's slot of it.
///
/// A slot belongs to whoever has locked its byte of the file. The mapping keeps that lock, so no descriptor
/// stays open, and the system frees it however the process ends. A table is never unmapped.
struct SharedTable {
  GateTable& table;
  std::size_t slot;

  /// A host's processes meet if they give the same job and subject, such as a NIC. Throws InputError.
  static SharedTable join(const SharedFolder& folder, const std::string& job, const std::string& subject);
  /// Clears the slots of dead processes, on every table that this one has joined.
  static void clear_the_dead();
};

}  // namespace echelon::plugin
