#pragma once

// Which of its host's GPUs a process has. The stand-in NVML is a library of its own, so both it and the CUDA
// calls read this from the environment.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace echelon::standin {

inline int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

inline int gpu_count() { return setting("STANDIN_GPUS", 1); }
inline int own_gpu() { return setting("STANDIN_GPU", 0); }

/// GPU-00112233-4455-6677-8899-aabbccddeeNN.
inline std::array<unsigned char, 16> uuid_of(int gpu) {
  std::array<unsigned char, 16> bytes{};
  for (std::size_t index = 0; index < bytes.size(); ++index) bytes[index] = 0x11 * index;
  bytes.back() = gpu;
  return bytes;
}

constexpr int kFirstGpuBus = 0x10;

inline std::string pci_address(int bus) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "0fff:%02x:00.0", bus & 0xff);
  return text.data();
}

}  // namespace echelon::standin
