// The parts that pages have in common.
#pragma once

#include "plait/html.hpp"
#include "report/html.hpp"

namespace plait::report {

inline html::Page new_page(const PageOptions& options, std::string_view default_title) {
  return html::Page(options.title.empty() ? default_title : options.title);
}

/// A page's `own` facts, followed by the caller's.
inline html::Facts with_given(html::Facts own, const html::Facts& given) {
  own.insert(own.end(), given.begin(), given.end());
  return own;
}

/// Each step's time, in a table and against the roofline.
void add_steps(html::Page& page, const std::vector<StepProfile>& steps, const Peaks& peaks);

/// The balance of work and memory over the tiles, and the cycles of each step.
void add_tiles(html::Page& page, const TileProfile& profile);

}  // namespace plait::report
