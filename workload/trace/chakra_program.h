#pragma once

#include "workload/trace/chakra_file.h"
#include "workload/trace/group_file.h"
#include "workload/trace/notes.h"
#include "workload/trace/rank_program.h"

namespace echelon {

/// What a Chakra file does not say about itself.
struct ChakraContext {
  std::string file;
  int rank = 0;
  const GroupTable& groups;
  const std::vector<int>& dimensions;  ///< The topology's.
};

/// Throws InputError.
RankProgram chakra_program(const ChakraFile& trace, const ChakraContext& context, Notes& notes);

}  // namespace echelon
