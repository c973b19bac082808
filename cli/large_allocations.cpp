// Large traces and runs spend a third of their time on page faults, unless they ask for huge pages.

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

void* operator new(std::size_t size) {
  constexpr std::size_t kPage = 4096;
  constexpr std::size_t kTwoHugePages = 4 << 20;
  void* const block = std::malloc(std::max<std::size_t>(size, 1));
  if (block == nullptr) throw std::bad_alloc();
  if (void* pages = block; size >= kTwoHugePages && std::align(kPage, kPage, pages, size) != nullptr)
    madvise(pages, size, MADV_HUGEPAGE);
  return block;
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }
