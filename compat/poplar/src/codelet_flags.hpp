// The flags that `popc` and `Graph::addCodelets` share.
#pragma once

#include <string>
#include <vector>

#include "plait/codelets.hpp"

namespace poplar::detail {

/// Codelets are compiled for this computer, whatever the `--target`. Other flags are the compiler's.
inline plait::CodeletOptions to_codelet_options(const std::vector<std::string>& flags) {
  // Poplar connects private fields too.
  plait::CodeletOptions options{.flags = {"-D__POPC__", "-fno-access-control"}};
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] == "--target" || flags[i] == "-target") {
      ++i;
    } else if (flags[i] == "--checked") {
      options.checked = true;
    } else if (!flags[i].starts_with("--target=") && !flags[i].starts_with("-target=")) {
      options.flags.push_back(flags[i]);
    }
  }
  return options;
}

}  // namespace poplar::detail
