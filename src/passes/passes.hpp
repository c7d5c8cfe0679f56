#pragma once

#include "base/memory.hpp"
#include "plait/experimental/ir.hpp"
#include "plait/options.hpp"

namespace plait::passes {

/// What the passes need to know about a device.
struct Target {
  /// Whether the optional passes run. Without them the program runs as it was written.
  bool optimize = true;
  /// Whether convolution and pooling want the channels of a pixel side by side.
  bool channels_last = true;
  Math math = Math::strict;
  /// Whether the user's variables, and whatever has been placed on tiles, must stay where they are.
  bool keeps_variables = false;
  /// Whether the back end takes this fused op as it is. If null, it takes none.
  bool (*has_fused_kernel)(const ir::Instr& instr) = nullptr;
  /// Whether the back end takes ops::Separable, and would have a scale for each channel as a convolution.
  bool fuses_separable = false;
  /// Whether the back end takes ops::HalfMatMul.
  bool multiplies_float16 = false;
  /// Whether the back end's integer products take an epilogue.
  bool finishes_integer_products = false;
  /// Whether the back end's kernel stops at the Lengths of the instruction's Objects. If null, none does.
  bool (*stops_at_lengths)(const ir::Instr& instr) = nullptr;
};

/// Verifies `module`, optimises it, and gives each Bag that needs one a place in the arena.
void run(ir::Module& module, const Target& target, const Options& options);

// Each pass leaves a valid Module that computes the same outputs. Any may be left out but the first two and
// the last.

/// Makes temporaries of the state that is always filled before it is read, which frees the other passes.
void promote_state(ir::Module& module, const Target& target);
/// Has float16 arithmetic done in float32, and rounded only where it is cast or stored.
void widen_float16(ir::Module& module, const Target& target);
/// Has products and lookups read narrow numbers as they are stored.
void fuse_encodings(ir::Module& module, const Target& target);
/// Replaces whatever depends only on constants by a constant. A large one is computed when it is first read.
void fold_constants(ir::Module& module, const Target& target);
/// Erases instructions whose results nothing reads.
void remove_dead_code(ir::Module& module, const Target& target);
/// Finds layer norm and RMS norm, with their scale and bias.
void fuse_norms(ir::Module& module, const Target& target);
/// Finds GELU, written with erf, tanh or sigmoid.
void fuse_gelu(ir::Module& module, const Target& target);
/// Finds a softmax between two products, with its scales and masks.
void fuse_attention(ir::Module& module, const Target& target);
/// Erases instructions that compute what an earlier one has, where that saves work.
void eliminate_common_subexpressions(ir::Module& module, const Target& target);

/// Moves work that is the same in every turn of a loop in front of the loop.
void hoist_loop_invariants(ir::Module& module, const Target& target);
/// Has a sort of which only one end is read find only that end.
void shorten_sorts(ir::Module& module, const Target& target);

/// Writes out, as primitives, the fused ops for which the back end has no kernel.
void decompose_fused(ir::Module& module, const Target& target);
/// Collapses runs of per-channel constant arithmetic, and moves their scale into a convolution before them.
void fold_batch_norm(ir::Module& module, const Target& target);
/// Moves a bias, a residual and a clamp into the matmul or convolution before them; and for one of integers,
/// the scaling and the requantising.
void fuse_epilogues(ir::Module& module, const Target& target);
/// Under fast math, averages pixels before a pointwise convolution rather than after it.
void hoist_pooling(ir::Module& module, const Target& target);
/// Splits work on all pairs of short vectors, such as points in space, into work on each component.
void unroll_short_axes(ir::Module& module, const Target& target);
/// Merges element-wise instructions into expressions.
void fuse_elementwise(ir::Module& module, const Target& target);
/// Moves an expression into the matmul or convolution whose result only it reads.
void fuse_activations(ir::Module& module, const Target& target);
/// Has a matmul of two float16 tensors read them as they are stored, for a device that multiplies those.
void fuse_float16_factors(ir::Module& module, const Target& target);
/// Picks the order in memory of each temporary's axes.
void choose_layouts(ir::Module& module, const Target& target);
/// Joins a depthwise convolution to the pointwise one that reads it.
void fuse_separable(ir::Module& module, const Target& target);
/// Erases copies whose readers can view the source, or whose source can be written to the output.
void remove_copies(ir::Module& module, const Target& target);
/// Has the parts of a concat, and what is padded with a constant, written straight into their places.
void alias_concats(ir::Module& module, const Target& target);
/// Has a result that is copied to state written there in the first place.
void write_in_place(ir::Module& module, const Target& target);
/// Has a counted loop take two turns at a time, where that spares it copying its new state over the old.
void alternate_buffers(ir::Module& module, const Target& target);
/// Merges nearby work on tensors of one shape into one loop: expressions, reductions, copies and a sparse
/// product. Runs of scalars become one instruction likewise.
void fuse_vectors(ir::Module& module, const Target& target);
/// Gives Objects the Lengths that their readers need, and drops the masks that this makes needless.
void bound_work(ir::Module& module, const Target& target);
/// Places Bags in one arena, sharing memory between those that are never alive together.
void plan_memory(ir::Module& module, const Target& target);

}  // namespace plait::passes
