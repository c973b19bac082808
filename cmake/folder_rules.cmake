# Fails if a file under ROOT includes what its folder may not use. Every build runs it.
cmake_minimum_required(VERSION 3.25)

# forbid(FOLDER HEADERS REASON): HEADERS is a pattern for how their paths begin.
function(forbid folder headers reason)
  file(GLOB_RECURSE files ${ROOT}/${folder}/*.cpp ${ROOT}/${folder}/*.h)
  foreach(file IN LISTS files)
    file(STRINGS ${file} lines REGEX "^ *# *include *[\"<](\\.\\./|${headers})")
    if(lines)
      message(SEND_ERROR "${file}: ${lines}: ${reason}")
    endif()
  endforeach()
endfunction()

forbid(scheduler "(sim|nccl-plugin|cli|tests|bench)/|sys/socket|netinet/|arpa/|netdb"
  "scheduler/ uses no other folder, and no socket")
forbid(sim "(nccl-plugin|cli|tests|bench)/" "sim/ uses only scheduler/")
forbid(nccl-plugin "(sim|cli|tests|bench|yaml-cpp)/" "nccl-plugin/ uses only scheduler/, and no YAML")
forbid(cli "(tests|bench)/" "cli/ uses no test or benchmark")

file(GLOB_RECURSE files ${ROOT}/scheduler/*.cpp ${ROOT}/scheduler/*.h)
foreach(file IN LISTS files)
  file(STRINGS ${file} lines REGEX "clock::now|clock_gettime")
  if(lines)
    message(SEND_ERROR "${file}: scheduler/ has no clock of its own; take the time as an argument")
  endif()
endforeach()
