// The innermost loops of TRW-S. Lanes take the states of one variable.
#pragma once

#include "ops/labelling.hpp"

namespace plait::cpu {

/// One case. The numbers have the graph's `dtype`.
struct Labelling {
  static constexpr std::int64_t kScratchRows = 3;

  const ops::PairGraph* graph;
  const void* unaries;
  const void* values;
  void* messages;
  // These two are for choosing labels.
  std::int32_t* labels;
  double temperature;
  /// kScratchRows of the graph's `most_width`, aligned for vectors.
  void* scratch;
};

/// What a run of nodes adds to its op's results.
struct LabellingSums {
  double log = 0;  ///< The bound or the score.
  double moves = 0;
};

/// These take the nodes [begin, end).
struct LabellingKernels {
  /// The caller is ops::RoundingUp.
  LabellingSums (*send)(const Labelling& job, std::int32_t begin, std::int32_t end, bool is_forward);
  LabellingSums (*choose)(const Labelling& job, std::int32_t begin, std::int32_t end, bool takes_messages);
};
LabellingKernels labelling_kernels(const ops::PairGraph& graph);

}  // namespace plait::cpu
