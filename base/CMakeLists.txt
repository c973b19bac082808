# The plugin links this, so it must not depend on any shared library.
add_library(echelon_base STATIC
  csv_rows.cpp daemon.cpp fmt_runtime.cpp input_file.cpp output_file.cpp text.cpp text_lines.cpp units.cpp)
target_link_libraries(echelon_base PRIVATE $<BUILD_INTERFACE:Boost::headers>)
add_dependencies(echelon_base folder_rules)
# Apart from the rest, so that the linker leaves them out of the plugin.
set_source_files_properties(csv_rows.cpp daemon.cpp text_lines.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
