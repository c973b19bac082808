#include "tests/standin/device_memory.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace echelon::standin {
namespace {

constexpr std::size_t kPageBytes = 4096;
/// Addresses are never used twice, and cost nothing until they are touched.
constexpr std::size_t kAddresses = std::size_t{1} << 39;

/// In the page before an allocation. The mapping's own first page counts the bytes given out.
struct Header {
  std::atomic<std::size_t> size;
  std::atomic<int> holders;
};

std::byte* mapping = nullptr;

Header& header_of(void* memory) {
  return *reinterpret_cast<Header*>(static_cast<std::byte*>(memory) - kPageBytes);
}

}  // namespace

void reserve_device_memory() {
  void* all =
      mmap(nullptr, kAddresses, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (all == MAP_FAILED) throw std::bad_alloc();
  madvise(all, kAddresses, MADV_DONTDUMP);
  mapping = static_cast<std::byte*>(all);
}

void* allocate_device_memory(std::size_t size) {
  const std::size_t whole = (size / kPageBytes + 2) * kPageBytes;
  const std::size_t begin = kPageBytes + header_of(mapping + kPageBytes).size.fetch_add(whole);
  if (begin + whole > kAddresses) return nullptr;
  void* memory = mapping + begin + kPageBytes;
  header_of(memory).size = whole;
  header_of(memory).holders = 1;
  return memory;
}

void hold_device_memory(void* memory) { ++header_of(memory).holders; }

void release_device_memory(void* memory) {
  if (memory == nullptr) return;
  Header& header = header_of(memory);
  if (--header.holders == 0) madvise(&header, header.size, MADV_REMOVE);
}

}  // namespace echelon::standin
