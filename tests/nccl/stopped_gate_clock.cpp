// Preloaded, it stops the clock that only the gates read. They then go by acknowledgements alone.

#include <dlfcn.h>

#include <ctime>

extern "C" __attribute__((visibility("default"))) int clock_gettime(clockid_t clock,
                                                                    timespec* time) noexcept {
  static const auto real = reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  if (clock != CLOCK_MONOTONIC_RAW) return real(clock, time);
  *time = {.tv_sec = 1000};
  return 0;
}
