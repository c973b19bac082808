#pragma once

#include "sim/trace/chakra_file.h"
#include "sim/trace/group_file.h"
#include "sim/trace/notes.h"
#include "sim/trace/rank_program.h"

namespace echelon::sim {

/// What a Chakra file does not say about itself.
struct ChakraContext {
  std::string file;
  int rank = 0;
  const GroupTable& groups;
  const std::vector<int>& dimensions;  ///< The topology's.
};

/// Throws InputError.
RankProgram chakra_program(const ChakraFile& trace, const ChakraContext& context, Notes& notes);

}  // namespace echelon::sim
