// Checks our declarations against the debug information of the library that TEST_NCCL names.

#include <gtest/gtest.h>

#include <cstdlib>
#include <vector>

#include "nccl-plugin/abi/labels.h"
#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/abi/profiler.h"
#include "tests/standin/debug_info.h"

namespace echelon::abi {
namespace {

struct Field {
  std::string theirs;
  std::size_t offset;
  std::size_t size;  // 0 for a member that this version lacks.
};

#define FIELD(ours, theirs) \
  Field { theirs, offsetof(T, ours), std::is_empty_v<decltype(T{}.ours)> ? 0 : sizeof(T{}.ours) }

standin::DebugInfo& library() {
  static standin::DebugInfo info(std::getenv("TEST_NCCL") != nullptr ? std::getenv("TEST_NCCL")
                                                                     : "(TEST_NCCL is not set)");
  return info;
}

/// Prints what was checked, so that the caller can see that no version was left out.
void expect_layout(const std::string& stem, int version, std::size_t size, const std::vector<Field>& fields) {
  const std::string name = stem + "_v" + std::to_string(version) + "_t";
  const auto layout = library().find_layout(name);
  if (!layout) return;
  std::printf("checked %s\n", name.c_str());
  EXPECT_EQ(layout->size, size) << name;
  for (const Field& field : fields) {
    SCOPED_TRACE(name + "." + field.theirs);
    ASSERT_EQ(layout->members.contains(field.theirs), field.size > 0);
    if (field.size == 0) continue;
    EXPECT_EQ((*layout)[field.theirs].offset(), field.offset);
    EXPECT_EQ((*layout)[field.theirs].size(), field.size);
  }
}

template <int V>
void expect_net_table() {
  using T = NetTable<V>;
  expect_layout("ncclNet", V, sizeof(T),
                {FIELD(name, "name"),
                 FIELD(init, "init"),
                 FIELD(devices, "devices"),
                 FIELD(get_properties, "getProperties"),
                 FIELD(listen, "listen"),
                 FIELD(connect, "connect"),
                 FIELD(accept, "accept"),
                 FIELD(register_memory, "regMr"),
                 FIELD(register_dma_buf, "regMrDmaBuf"),
                 FIELD(deregister_memory, "deregMr"),
                 FIELD(send, "isend"),
                 FIELD(receive, "irecv"),
                 FIELD(flush, "iflush"),
                 FIELD(test, "test"),
                 FIELD(close_sender, "closeSend"),
                 FIELD(close_receiver, "closeRecv"),
                 FIELD(close_listener, "closeListen"),
                 FIELD(get_offload_memory, "getDeviceMr"),
                 FIELD(receive_consumed, "irecvConsumed"),
                 FIELD(fuse_devices, "makeVDevice"),
                 FIELD(finalize, "finalize"),
                 FIELD(set_attributes, "setNetAttr")});
}

template <int V>
void expect_properties() {
  using T = NetProperties<V>;
  expect_layout(
      "ncclNetProperties", V, sizeof(T),
      {FIELD(name, "name"), FIELD(pci_path, "pciPath"), FIELD(guid, "guid"),
       FIELD(memory_kinds, "ptrSupport"), FIELD(registration_is_global, "regIsGlobal"),
       FIELD(force_flush, "forceFlush"), FIELD(megabits_per_second, "speed"), FIELD(port, "port"),
       FIELD(latency_us, "latency"), FIELD(most_connections, "maxComms"),
       FIELD(most_grouped_receives, "maxRecvs"), FIELD(offload_type, "netDeviceType"),
       FIELD(offload_version, "netDeviceVersion"), FIELD(fused, "vProps"), FIELD(largest_send, "maxP2pBytes"),
       FIELD(largest_collective, "maxCollBytes"), FIELD(most_batched_requests, "maxMultiRequestSize"),
       FIELD(rail, "railId"), FIELD(plane, "planeId")});
}

template <int V>
void expect_profiler_table() {
  using T = ProfilerTable<V>;
  expect_layout(
      "ncclProfiler", V, sizeof(T),
      {FIELD(name, "name"), FIELD(init, "init"), FIELD(start_event, "startEvent"),
       FIELD(stop_event, "stopEvent"), FIELD(record_state, "recordEventState"), FIELD(finalize, "finalize")});
}

template <int V>
void expect_event() {
  using T = Event<V>;
  std::vector<Field> fields{FIELD(type, "type"),
                            FIELD(parent, "parentObj"),
                            FIELD(rank, "rank"),
                            FIELD(collective.sequence, "coll.seqNumber"),
                            FIELD(collective.function, "coll.func"),
                            FIELD(collective.count, "coll.count"),
                            FIELD(collective.data_type, "coll.datatype"),
                            FIELD(collective.algorithm, "coll.algo"),
                            FIELD(collective.protocol, "coll.proto"),
                            FIELD(collective.group, "coll.parentGroup"),
                            FIELD(point_to_point.function, "p2p.func"),
                            FIELD(point_to_point.data_type, "p2p.datatype"),
                            FIELD(point_to_point.count, "p2p.count"),
                            FIELD(point_to_point.peer, "p2p.peer"),
                            FIELD(proxy_operation.process, "proxyOp.pid"),
                            FIELD(proxy_operation.peer, "proxyOp.peer"),
                            FIELD(proxy_operation.is_send, "proxyOp.isSend")};
  if (V >= 5)
    fields.insert(fields.end(), {FIELD(collective.group, "coll.parentGroup"),
                                 FIELD(point_to_point.group, "p2p.parentGroup")});
  if (V >= 3)
    fields.insert(fields.end(),
                  {FIELD(net_plugin.plugin_id, "netPlugin.id"), FIELD(net_plugin.data, "netPlugin.data")});
  expect_layout("ncclProfilerEventDescr", V, sizeof(T), fields);
}

TEST(AbiLayout, NetTables) {
  []<int... V>(std::integer_sequence<int, V...>) { ((expect_net_table<V>(), expect_properties<V>()), ...); }
  (std::integer_sequence<int, 8, 9, 10, 11, 12>());
}

TEST(AbiLayout, ProfilerTables) {
  []<int... V>(std::integer_sequence<int, V...>) { ((expect_profiler_table<V>(), expect_event<V>()), ...); }
  (std::integer_sequence<int, 1, 2, 3, 4, 5, 6, 7>());
}

TEST(AbiLayout, Numbers) {
  const auto results = library().enumerators("ncclResult_t");
  EXPECT_EQ(results.at("ncclInvalidUsage"), static_cast<int>(Result::invalid_usage));
  EXPECT_EQ(results.at("ncclRemoteError"), static_cast<int>(Result::remote_error));
  const auto functions = library().enumerators("ncclFunc_t");
  for (std::size_t i = 0; i < kFunctions.size(); ++i)
    EXPECT_EQ(functions.at("ncclFunc" + std::string(kFunctions[i].name)), i);
  const auto types = library().enumerators("ncclDataType_t");
  for (std::size_t i = 0; i < kTypeSizes.size(); ++i) EXPECT_EQ(types.at(std::string(kTypeSizes[i].name)), i);
}

}  // namespace
}  // namespace echelon::abi
