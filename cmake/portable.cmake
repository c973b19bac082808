# A toolchain file for a plugin that runs on glibc 2.28 and carries its own, hidden, C++ runtime.
# ECHELON_TOOLCHAIN, in the environment, is a conda prefix with gxx and that sysroot.
file(GLOB CMAKE_CXX_COMPILER $ENV{ECHELON_TOOLCHAIN}/bin/*-conda-linux-gnu-g++)
# The plugin takes only headers from the system's libraries, and those come after the sysroot's own.
set(CMAKE_CXX_FLAGS_INIT "-idirafter /usr/include")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL -Wl,--as-needed")
