add_library(echelon_plugin_parts STATIC
  base/current_gpu.cpp base/failure.cpp base/launcher.cpp base/log.cpp base/master_address.cpp base/name_filter.cpp
  base/process.cpp base/settings.cpp base/threads.cpp
  socket/address.cpp socket/interfaces.cpp socket/socket.cpp
  host/gate_file.cpp host/open_folder.cpp host/public_memory.cpp host/segment.cpp host/shared_folder.cpp
  host/shared_table.cpp host/shared_votes.cpp
  hints/hints.cpp
  tags/active_plan.cpp tags/operation_ring.cpp tags/origins.cpp
  telemetry/agent_client.cpp telemetry/completion_tracker.cpp telemetry/link_meters.cpp telemetry/metrics.cpp
  telemetry/recorder.cpp telemetry/send_timer.cpp telemetry/trial_log.cpp telemetry/watcher.cpp
  attribution/prioritizer.cpp attribution/tagger.cpp
  transport/kernel_device.cpp transport/transport.cpp
  transport/tcp/control_link.cpp transport/tcp/control_links.cpp transport/tcp/control_stream.cpp
  transport/tcp/incoming_stream.cpp transport/tcp/kernel_tcp.cpp transport/tcp/outgoing_stream.cpp
  transport/tcp/path_listener.cpp transport/tcp/redial.cpp transport/tcp/sending_lane.cpp transport/tcp/tcp_end.cpp
  transport/tcp/tcp_receive_wire.cpp transport/tcp/tcp_send_wire.cpp transport/tcp/tcp_transport.cpp
  transport/vendor/net_client.cpp transport/vendor/vendor_library.cpp transport/vendor/vendor_transport.cpp
  transport/vendor/vendor_wire.cpp
  transport/packet/congestion.cpp transport/packet/flow_paths.cpp transport/packet/inflow.cpp
  transport/packet/interface_config.cpp transport/packet/neighbours.cpp transport/packet/outflow.cpp
  transport/packet/packet_endpoint.cpp transport/packet/packet_transport.cpp transport/packet/packet_wires.cpp
  transport/packet/packets.cpp
  connection/connection.cpp connection/handshake.cpp connection/introduction.cpp connection/network.cpp
  connection/nics.cpp connection/receiver.cpp connection/relay.cpp connection/send_accounting.cpp connection/sender.cpp
  connection/watchdog.cpp)
if(ECHELON_VERBS)
  target_sources(echelon_plugin_parts PRIVATE
    transport/verbs/data_direct.cpp transport/verbs/domain.cpp transport/verbs/endpoint.cpp
    transport/verbs/gid_selection.cpp transport/verbs/library.cpp transport/verbs/path_keeper.cpp
    transport/verbs/port.cpp transport/verbs/port_order.cpp transport/verbs/queue_pair.cpp
    transport/verbs/verbs_receive_wire.cpp transport/verbs/verbs_send_wire.cpp transport/verbs/verbs_settings.cpp
    transport/verbs/verbs_transport.cpp)
else()
  target_sources(echelon_plugin_parts PRIVATE transport/verbs/left_out.cpp)
endif()
target_link_libraries(echelon_plugin_parts PUBLIC echelon_scheduler Boost::headers Threads::Threads ${CMAKE_DL_LIBS})

add_library(nccl-net-echelon SHARED
  shim/chained_profiler.cpp shim/forwarded_tables.cpp shim/net_tables.cpp shim/profiler_tables.cpp shim/runtime.cpp)
target_link_libraries(nccl-net-echelon PRIVATE echelon_plugin_parts)
# nodelete: NCCL closes the library with its last communicator, while its state is made once per process.
target_link_options(nccl-net-echelon PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map LINKER:-z,nodelete)
set_property(TARGET nccl-net-echelon PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map)
if(NOT ECHELON_SANITIZE)
  target_link_options(nccl-net-echelon PRIVATE LINKER:-z,defs)
endif()

# Loaded only for ECHELON_TRANSPORT=dpdk, so that the plugin needs no DPDK otherwise.
if(ECHELON_DPDK)
  pkg_check_modules(DPDK REQUIRED IMPORTED_TARGET libdpdk)
  add_library(echelon-dpdk SHARED transport/dpdk/af_packet.cpp transport/dpdk/dpdk_port.cpp transport/dpdk/eal.cpp)
  target_link_libraries(echelon-dpdk PRIVATE echelon_plugin_parts PkgConfig::DPDK)
  target_link_options(echelon-dpdk PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/transport/dpdk/exports.map LINKER:-z,nodelete)
  add_dependencies(nccl-net-echelon echelon-dpdk)
endif()
