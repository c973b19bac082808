// NCCL looks in the net library for CollNet, tuner, GIN and RMA tables. These are the vendor's own.
//
// It takes the newest version that it finds, before any init. So each name is an indirect symbol: the loader
// asks us for its address whenever it is looked up, and gets null unless the vendor has that very table.

#include "nccl-plugin/base/boundary.h"
#include "nccl-plugin/transport/vendor/vendor_library.h"

using Forwarded = void();

#define ECHELON_FORWARD(table)                                                   \
  extern "C" Forwarded* find_##table() {                                         \
    return reinterpret_cast<Forwarded*>(echelon::plugin::vendor_symbol(#table)); \
  }                                                                              \
  extern "C" ECHELON_EXPORT __attribute__((ifunc("find_" #table))) void table();

ECHELON_FORWARD(ncclCollNetPlugin_v5)
ECHELON_FORWARD(ncclCollNetPlugin_v6)
ECHELON_FORWARD(ncclCollNetPlugin_v7)
ECHELON_FORWARD(ncclCollNetPlugin_v8)
ECHELON_FORWARD(ncclCollNetPlugin_v9)
ECHELON_FORWARD(ncclCollNetPlugin_v10)
ECHELON_FORWARD(ncclCollNetPlugin_v11)
ECHELON_FORWARD(ncclCollNetPlugin_v12)
ECHELON_FORWARD(ncclTunerPlugin_v2)
ECHELON_FORWARD(ncclTunerPlugin_v3)
ECHELON_FORWARD(ncclTunerPlugin_v4)
ECHELON_FORWARD(ncclTunerPlugin_v5)
ECHELON_FORWARD(ncclTunerPlugin_v6)
ECHELON_FORWARD(ncclGinPlugin_v11)
ECHELON_FORWARD(ncclGinPlugin_v12)
ECHELON_FORWARD(ncclGinPlugin_v13)
ECHELON_FORWARD(ncclGinPlugin_v14)
ECHELON_FORWARD(ncclRmaPlugin_v13)
ECHELON_FORWARD(ncclRmaPlugin_v14)
ECHELON_FORWARD(ncclRmaPlugin_v15)
ECHELON_FORWARD(ncclRmaPlugin_v16)
