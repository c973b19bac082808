add_library(echelon_plugin_parts STATIC
  base/launcher.cpp base/log.cpp base/name_filter.cpp base/process.cpp base/settings.cpp
  socket/address.cpp socket/interfaces.cpp socket/socket.cpp
  host/liaison.cpp host/open_folder.cpp host/public_memory.cpp host/shared_board.cpp host/shared_folder.cpp
  hints/hints.cpp tagging/operation_ring.cpp tagging/origins.cpp tagging/tagger.cpp
  tagging/throttle.cpp tagging/turnstile.cpp
  watch/harvest.cpp watch/metrics.cpp watch/recorder.cpp watch/watcher.cpp
  core/chained_profiler.cpp core/connection.cpp core/handshake.cpp core/network.cpp core/nics.cpp
  core/receiver.cpp core/runtime.cpp core/sender.cpp
  tcp/tcp_receive_wire.cpp tcp/tcp_send_wire.cpp tcp/tcp_transport.cpp
  verbs/gid_selection.cpp verbs/library.cpp verbs/port.cpp verbs/queue_pairs.cpp verbs/verbs_settings.cpp
  verbs/verbs_transport.cpp verbs/verbs_wires.cpp)
target_link_libraries(echelon_plugin_parts PUBLIC echelon_core Boost::headers Threads::Threads ${CMAKE_DL_LIBS})

add_library(nccl-net-echelon SHARED abi/net_tables.cpp abi/profiler_tables.cpp)
target_link_libraries(nccl-net-echelon PRIVATE echelon_plugin_parts)
# nodelete: NCCL closes the library with its last communicator, while its state is made once per process.
target_link_options(nccl-net-echelon PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map LINKER:-z,nodelete)
set_property(TARGET nccl-net-echelon PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)
if(NOT ECHELON_SANITIZE)
  target_link_options(nccl-net-echelon PRIVATE LINKER:-z,defs)
endif()

# Plays NCCL's part on host memory. It reaches the plugin only through the built library.
add_library(echelon_driver STATIC
  driver/bootstrap.cpp driver/collective.cpp driver/communicator.cpp driver/elements.cpp driver/job_player.cpp
  driver/launcher.cpp driver/net.cpp driver/plugin_library.cpp driver/profiler.cpp driver/sweep.cpp)
target_link_libraries(echelon_driver PUBLIC echelon_scheduler echelon_plugin_parts)
add_dependencies(echelon_driver nccl-net-echelon)
