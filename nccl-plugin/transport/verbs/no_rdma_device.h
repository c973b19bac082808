#pragma once

#include "nccl-plugin/base/failure.h"

namespace echelon::plugin {

/// RDMA is not on offer here, as opposed to being set up wrongly.
struct NoRdmaDevice : Failure {
  explicit NoRdmaDevice(const std::string& why)
      : Failure(abi::Result::system_error, "no RDMA device: " + why) {}
};

}  // namespace echelon::plugin
