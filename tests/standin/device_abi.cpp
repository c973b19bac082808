#include "tests/standin/device_abi.h"

namespace echelon::standin {

DeviceAbi::DeviceAbi(DebugInfo& info, const int* function_ids, int nccl_version)
    : version(nccl_version),
      arguments(info.layout("ncclDevKernelArgs")),
      batch(info.layout("ncclDevWorkBatch")),
      collective_work(info.layout("ncclDevWorkColl")),
      pair_work(info.layout("ncclDevWorkP2p")),
      communicator(info.layout(version >= 22800 ? "ncclKernelComm" : "ncclDevComm")),
      channel(info.layout("ncclDevChannel")),
      peer(info.layout("ncclDevChannelPeer")),
      connection(info.layout("ncclConnInfo")),
      slot(info.layout("ncclConnFifo")),
      profile(version >= 22700 ? info.find_layout("ncclDevProfiler") : std::nullopt) {
  // `function_ids` has a row for send/receive, then a block for each collective. A block has three
  // rows, one a protocol, for each algorithm, and reducing blocks repeat that by operator and type.
  constexpr int kProtocols = 3;
  constexpr int kReduceAlgorithms = 6;
  constexpr int kOperators = 5;
  const auto types = info.enumerators("ncclDataType_t");
  const int variants = kOperators * types.at("ncclNumTypes");
  const int float_sum = types.at("ncclFloat32");
  const int gather_algorithms = version >= 22300 ? 4 : 3;
  const int broadcasts = info.enumerators("ncclFunc_t").contains("ncclFuncAllGatherV") ? 2 : 1;

  const int allgather = 1;
  const int allreduce = allgather + (gather_algorithms + broadcasts) * kProtocols;
  const int reduce = allreduce + variants * kReduceAlgorithms * kProtocols;
  const int reducescatter = reduce + variants * kProtocols;
  const std::map<Collective, int> rows{
      {Collective::allgather, allgather},
      {Collective::broadcast, allgather + gather_algorithms * kProtocols},
      {Collective::reduce, reduce + float_sum * kProtocols},
      {Collective::tree_allreduce, allreduce + float_sum * kReduceAlgorithms * kProtocols},
      {Collective::allreduce, allreduce + (float_sum * kReduceAlgorithms + 1) * kProtocols},
      {Collective::reducescatter, reducescatter + float_sum * gather_algorithms * kProtocols}};
  for (const auto& [collective, row] : rows) {
    for (const Protocol protocol : {Protocol::ll, Protocol::ll128, Protocol::simple}) {
      functions[function_ids[row + static_cast<int>(protocol)]] = {collective, protocol};
    }
  }
}

}  // namespace echelon::standin
