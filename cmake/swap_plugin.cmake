# For CPack: packs the plugin that CPACK_ECHELON_PLUGIN names, if any, in place of this build's.
if(CPACK_ECHELON_PLUGIN)
  file(GLOB_RECURSE staged ${CPACK_TEMPORARY_DIRECTORY}/libnccl-net-echelon.so)
  file(COPY_FILE ${CPACK_ECHELON_PLUGIN} ${staged})
  file(RPATH_REMOVE FILE ${staged})  # conda's compiler adds its own folder.
endif()
