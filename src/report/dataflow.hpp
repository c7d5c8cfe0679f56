#pragma once

#include <string_view>

#include "plait/experimental/ir.hpp"
#include "report/html.hpp"

namespace plait::report {

/// The instructions of a Module, one to a row, with lines from each result to its readers.
html::Figure draw_dataflow(const ir::Module& module, std::string_view title);

/// Where each tensor lies in the arena, and for how long. The memory must have been planned.
html::Figure draw_arena(const ir::Module& module);

}  // namespace plait::report
