#pragma once

#include "nccl-plugin/host/shared_folder.h"
#include "scheduler/gate/board.h"

namespace echelon::plugin {

/// A NIC's Board in a file of the shared folder, and this process's part of it.
///
/// A part belongs to whoever has locked its byte of the file. The mapping keeps that lock, so no descriptor
/// stays open, and the system frees it however the process ends. A board is never unmapped.
struct SharedBoard {
  Board& board;
  std::size_t part;

  /// Processes that give the same `nic` meet. Throws InputError.
  static SharedBoard join(const SharedFolder& folder, const std::string& nic);
  /// Clears the parts of dead processes, on every board that this one has joined.
  static void clear_the_dead();
};

}  // namespace echelon::plugin
