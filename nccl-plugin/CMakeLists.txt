add_library(echelon_plugin_parts STATIC
  base/current_gpu.cpp
  base/failure.cpp base/launcher.cpp base/log.cpp base/name_filter.cpp base/process.cpp base/settings.cpp base/threads.cpp
  base/master_address.cpp
  socket/address.cpp socket/interfaces.cpp socket/socket.cpp
  host/liaison.cpp host/open_folder.cpp host/public_memory.cpp host/shared_ballot.cpp
  host/gate_file.cpp host/segment.cpp host/shared_folder.cpp host/shared_table.cpp
  hints/hints.cpp tagging/operation_ring.cpp tagging/origins.cpp tagging/tagger.cpp
  tagging/throttle.cpp tagging/turnstile.cpp
  watch/harvest.cpp watch/metrics.cpp watch/recorder.cpp watch/watcher.cpp
  core/chained_profiler.cpp core/connection.cpp core/handshake.cpp core/kernel_device.cpp core/network.cpp
  core/nics.cpp core/receiver.cpp core/relay.cpp core/runtime.cpp core/send_ledger.cpp core/sender.cpp
  core/transport.cpp core/watchdog.cpp
  packet/attachment.cpp packet/congestion.cpp packet/flow_paths.cpp packet/inflow.cpp packet/neighbours.cpp packet/outflow.cpp
  packet/packet_transport.cpp packet/packet_wires.cpp packet/packets.cpp packet/station.cpp
  tcp/control_link.cpp tcp/control_links.cpp tcp/control_stream.cpp tcp/tcp_end.cpp
  tcp/incoming_stream.cpp tcp/kernel_tcp.cpp tcp/outgoing_stream.cpp tcp/path_listener.cpp tcp/redial.cpp
  tcp/sending_lane.cpp tcp/tcp_receive_wire.cpp tcp/tcp_send_wire.cpp tcp/tcp_transport.cpp
  vendor/net_client.cpp vendor/vendor_library.cpp vendor/vendor_transport.cpp vendor/vendor_wire.cpp)
if(ECHELON_VERBS)
  target_sources(echelon_plugin_parts PRIVATE
    verbs/data_direct.cpp verbs/domain.cpp verbs/endpoint.cpp verbs/gid_selection.cpp verbs/library.cpp
    verbs/path_keeper.cpp verbs/port.cpp verbs/port_order.cpp
    verbs/queue_pair.cpp verbs/verbs_receive_wire.cpp verbs/verbs_send_wire.cpp verbs/verbs_settings.cpp
    verbs/verbs_transport.cpp)
else()
  target_sources(echelon_plugin_parts PRIVATE verbs/left_out.cpp)
endif()
target_link_libraries(echelon_plugin_parts PUBLIC echelon_core Boost::headers Threads::Threads ${CMAKE_DL_LIBS})

add_library(nccl-net-echelon SHARED abi/forwarded_tables.cpp abi/net_tables.cpp abi/profiler_tables.cpp)
target_link_libraries(nccl-net-echelon PRIVATE echelon_plugin_parts)
# nodelete: NCCL closes the library with its last communicator, while its state is made once per process.
target_link_options(nccl-net-echelon PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map LINKER:-z,nodelete)
set_property(TARGET nccl-net-echelon PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)
if(NOT ECHELON_SANITIZE)
  target_link_options(nccl-net-echelon PRIVATE LINKER:-z,defs)
endif()

# Loaded only for ECHELON_TRANSPORT=dpdk, so that the plugin needs no DPDK otherwise.
if(ECHELON_DPDK)
  pkg_check_modules(DPDK REQUIRED IMPORTED_TARGET libdpdk)
  add_library(echelon-dpdk SHARED dpdk/af_packet.cpp dpdk/dpdk_port.cpp dpdk/eal.cpp)
  target_link_libraries(echelon-dpdk PRIVATE echelon_plugin_parts PkgConfig::DPDK)
  target_link_options(echelon-dpdk PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/dpdk/exports.map LINKER:-z,nodelete)
  add_dependencies(nccl-net-echelon echelon-dpdk)
endif()

if(NOT ECHELON_COMMAND)
  return()
endif()

# Plays NCCL's part on host memory. It reaches the plugin only through the built library.
add_library(echelon_driver STATIC
  driver/bootstrap.cpp driver/collective.cpp driver/communicator.cpp driver/elements.cpp driver/job_player.cpp
  driver/launcher.cpp driver/nccl_conf.cpp driver/net.cpp driver/plugin_library.cpp driver/profiler.cpp
  driver/rendezvous.cpp driver/sweep.cpp)
target_link_libraries(echelon_driver PUBLIC echelon_scheduler echelon_plugin_parts)
add_dependencies(echelon_driver nccl-net-echelon)
