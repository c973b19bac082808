#pragma once

// Device memory lies in one mapping that all ranks share, so a handle for another process is just an address.

#include <cstddef>

namespace echelon::standin {

/// Call it before the ranks are forked.
void reserve_device_memory();

/// Zeroed, and aligned to a page. Null if there is no room.
void* allocate_device_memory(std::size_t size);
/// An allocation lasts until each process that has it lets go.
void hold_device_memory(void* memory);
void release_device_memory(void* memory);

}  // namespace echelon::standin
