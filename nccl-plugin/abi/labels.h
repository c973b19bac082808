#pragma once

// How profiler events name functions and data types. Version 1 uses the tables' indexes.

#include <array>
#include <cstdint>
#include <string_view>

#include "scheduler/operation/priority.h"

namespace echelon::abi {

template <typename T>
struct Labelled {
  std::string_view name;
  T value;
};

constexpr std::array<Labelled<Operation>, 8> kFunctions{{{"Broadcast", Operation::broadcast},
                                                         {"Reduce", Operation::reduce},
                                                         {"AllGather", Operation::allgather},
                                                         {"ReduceScatter", Operation::reducescatter},
                                                         {"AllReduce", Operation::allreduce},
                                                         {"SendRecv", Operation::send},
                                                         {"Send", Operation::send},
                                                         {"Recv", Operation::receive}}};

constexpr std::array<Labelled<std::size_t>, 10> kTypeSizes{{{"ncclInt8", 1},
                                                            {"ncclUint8", 1},
                                                            {"ncclInt32", 4},
                                                            {"ncclUint32", 4},
                                                            {"ncclInt64", 8},
                                                            {"ncclUint64", 8},
                                                            {"ncclFloat16", 2},
                                                            {"ncclFloat32", 4},
                                                            {"ncclFloat64", 8},
                                                            {"ncclBfloat16", 2}}};

template <typename T, std::size_t N>
constexpr T look_up(const std::array<Labelled<T>, N>& table, std::uint8_t index, T otherwise) {
  return index < N ? table[index].value : otherwise;
}

template <typename T, std::size_t N>
constexpr T look_up(const std::array<Labelled<T>, N>& table, const char* name, T otherwise) {
  for (const Labelled<T>& entry : table) {
    if (name != nullptr && entry.name == name) return entry.value;
  }
  return otherwise;
}

}  // namespace echelon::abi
