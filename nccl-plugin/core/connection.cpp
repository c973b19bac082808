#include "nccl-plugin/core/connection.h"

#include <algorithm>

namespace echelon::plugin {

bool Connection::test(Request& request, int* sizes) {
  if (!request.done || !may_report()) attempt([&] { progress(); });
  if (!request.done) throw_if_failed();
  if (!request.done || (!may_report() && !failure_)) return false;
  if (sizes != nullptr) std::copy_n(request.sizes.begin(), request.count, sizes);
  release(request);
  return true;
}

void Connection::throw_if_failed() const {
  if (failure_) throw Failure(*failure_);
}

}  // namespace echelon::plugin
