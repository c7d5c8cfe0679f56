// What `infer` prints.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/common/console.hpp"
#include "plait/bp.hpp"

namespace plait::cli {

struct Answer {
  bp::Method method;
  bp::Result result;
  double seconds;
  std::vector<double> changes{};  ///< The change in each iteration, if a page is to show it.
};

using Variables = std::vector<std::int64_t>;

/// The answer for these variables. Only one form is filled in, since either may be long.
Result report_answer(const bp::FactorGraph& graph, const Answer& answer, const Variables& variables,
                     bool as_json);

/// Replaces the text with a table that has a column for each named answer. The first gives the status.
void report_comparison(const bp::FactorGraph& graph,
                       const std::vector<std::pair<std::string, Answer>>& columns, const Variables& variables,
                       Result& result);

}  // namespace plait::cli
