#include "passes/passes.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/fail.hpp"
#include "base/interruption.hpp"

namespace plait::passes {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(ir::Module&, const Target&);
};

constexpr std::array kOptimizations = {
    Pass{"remove-dead-code", remove_dead_code},  // first, so that nothing dead is folded or blocks a fusion
    Pass{"fuse-encodings", fuse_encodings},
    Pass{"fold-constants", fold_constants},
    Pass{"fuse-norms", fuse_norms},  // these three need each function still in an instruction of its own
    Pass{"fuse-gelu", fuse_gelu},
    Pass{"fuse-attention", fuse_attention},
    Pass{"eliminate-common-subexpressions", eliminate_common_subexpressions},
    Pass{"hoist-loop-invariants", hoist_loop_invariants},
    Pass{"shorten-sorts", shorten_sorts},
    Pass{"decompose-fused", decompose_fused},
    Pass{"fold-batch-norm", fold_batch_norm},
    Pass{"fuse-epilogues", fuse_epilogues},
    Pass{"hoist-pooling", hoist_pooling},
    Pass{"unroll-short-axes", unroll_short_axes},
    Pass{"fuse-elementwise", fuse_elementwise},
    Pass{"fuse-activations", fuse_activations},
    Pass{"fuse-float16-factors", fuse_float16_factors},  // the fusions above know only float32 products
    Pass{"choose-layouts", choose_layouts},
    Pass{"fuse-separable", fuse_separable},
    Pass{"remove-copies", remove_copies},  // the chosen layouts make many a reshape free
    Pass{"alias-concats", alias_concats},  // late: the passes above count on one writer for each Bag
    Pass{"write-in-place", write_in_place},
    Pass{"alternate-buffers", alternate_buffers},
    Pass{"fuse-vectors", fuse_vectors},
    Pass{"bound-work", bound_work},  // last, so that no other pass need know of Lengths
};

void check_names(const std::vector<std::string>& skipped) {
  std::array<std::string_view, kOptimizations.size()> names;
  std::ranges::transform(kOptimizations, names.begin(), &Pass::name);
  for (const std::string& name : skipped) {
    if (std::ranges::count(names, name) == 0) {
      fail("there is no pass {:?} to skip; the optional passes are {}", name, fmt::join(names, ", "));
    }
  }
}

void report(const ir::Module& module, std::string_view name, double seconds, const Options& options) {
  if (options.after_pass) {
    options.after_pass({std::string(name), seconds, module.instructions().size(), ir::to_string(module)});
  }
}

void apply(const Pass& pass, ir::Module& module, const Target& target, const Options& options) {
  poll_interruption();
  const auto start = std::chrono::steady_clock::now();
  pass.run(module, target);
  module.collect_garbage();
  report(module, pass.name, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
         options);
  // Whoever watches the passes, as the tests do, has the work of each one checked.
  if (options.after_pass) {
    with_context([&] { return fmt::format("after {}", pass.name); }, [&] { ir::verify(module); });
  }
}

}  // namespace

void run(ir::Module& module, const Target& target, const Options& options) {
  check_names(options.skip_passes);
  ir::verify(module);
  module.collect_garbage();
  report(module, "lower", 0, options);
  apply({"promote-state", promote_state}, module, target, options);
  apply({"widen-float16", widen_float16}, module, target, options);
  for (const Pass& pass : kOptimizations) {
    if (target.optimize && std::ranges::count(options.skip_passes, pass.name) == 0)
      apply(pass, module, target, options);
  }
  apply({"plan-memory", plan_memory}, module, target, options);
}

}  // namespace plait::passes
