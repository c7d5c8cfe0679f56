// The options of everything that compiles. The diagnostics and callbacks in Options are for C++ alone.
#pragma once

#include "base/limits.hpp"
#include "base/option_table.hpp"
#include "plait/options.hpp"

namespace plait {

inline bool is_gpu(const Options& options) {
  return options.device.starts_with("cuda") || options.device.starts_with("opencl");
}

constexpr auto enum_names(Math /*tag*/) {
  return std::to_array<EnumName<Math>>(
      {{Math::strict, "strict"}, {Math::fast, "fast"}, {Math::reduced, "reduced"}});
}

constexpr auto option_table(const Options& /*tag*/) {
  return std::tuple{
      Option(&Options::device, {.name = "device",
                                .help = "The device to run on, from those that `plait devices` lists",
                                .is_per_machine = true}),
      Option(&Options::threads, {.name = "threads",
                                 .help = "How many threads to use",
                                 .when_unset = [] { return std::string("every core"); },
                                 .most = limits::kThreads,
                                 .is_per_machine = true}),
      Option(&Options::math,
             {.name = "math",
              .help = "Whether to allow Winograd's and Strassen's algorithms, and flushed denormals",
              .when_unset = [] { return std::string("fast for networks, and otherwise strict"); }}),
      Option(&Options::max_memory, {.name = "max_memory",
                                    .help = "The most bytes that the compiled work may need",
                                    .when_unset = [] { return std::string("what the machine has"); },
                                    .is_per_machine = true}),
  };
}

}  // namespace plait
