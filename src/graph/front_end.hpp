// What importers and libraries may do with a Graph beyond its public interface.
#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ops/function.hpp"
#include "plait/experimental/ir.hpp"
#include "plait/plait.hpp"

namespace plait::graph {

/// Appends `op` to `program`, and returns its result.
Tensor apply(Program& program, const std::shared_ptr<const ir::Op>& op, const std::vector<Tensor>& operands);
/// Like `apply`, for an op with any number of results.
std::vector<Tensor> apply_all(Program& program, const std::shared_ptr<const ir::Op>& op,
                              const std::vector<Tensor>& operands);

/// Any element-wise function but `cast`, including those that have no public op. The operands broadcast.
Tensor map(Program& program, ops::Function function, std::vector<Tensor> operands);
Tensor map(Program& program, ops::Function function, const Operand& a, const Operand& b);

/// Follows NumPy's rules for `matmul`, and calls `multiply` with two batches of matrices of one shape.
Tensor batched_product(const Tensor& a, const Tensor& b,
                       const std::function<Tensor(const Tensor&, const Tensor&)>& multiply);

/// Adds a constant to the Graph that `other` belongs to.
Tensor constant_beside(const Tensor& other, const Array& value);

/// The tensor in `operand`, or its number as a constant of the type of `other`.
Tensor to_tensor(const Operand& operand, const Tensor& other);

/// Like `cast`, but `x` itself if that has the type already. From float32 to float16 it need not round.
Tensor as_type(Program& program, const Tensor& x, DType dtype);

/// The value that `x` has at this point. That is `x` itself, unless it views what may be written later.
Tensor snapshot(Program& program, const Tensor& x);

/// `x`, computed at this point if it is a mask or the like, which is otherwise computed where it is read.
Tensor computed(Program& program, const Tensor& x);

/// Returns a copy of `status`, which is int32, for a library to give to its user. If nothing in an Engine
/// reads that copy (no statement, vertex, output or host read), a run throws InputError at this point when an
/// element is a key of `failures`, with that key's message.
Tensor fail_unless_read(Program& program, const Tensor& status, std::map<std::int32_t, std::string> failures);

/// Has a run throw InputError with `message` at this point, if the bool `is_wrong` is true.
void fail_if(Program& program, const Tensor& is_wrong, std::string message);

/// A variable that the caller holds, and binds as an input.
Tensor external_variable(Graph& graph, const std::string& name, DType dtype, const Shape& shape);
/// Whether `value` is `variable` with more after its length, so that a run which fails while writing it there
/// does no harm.
bool extends(const Tensor& value, const Tensor& variable);
/// Has the front of an external `variable` take `value` by the end of a program.
void carry(const Tensor& value, const Tensor& variable);

/// While a Label exists, the work that is added gets its name in profiles and messages.
class Label {
 public:
  Label(Graph& graph, const std::string& label);
  Label(const Label&) = delete;
  Label& operator=(const Label&) = delete;
  ~Label();

 private:
  Graph* graph_;
  std::string outer_;
};

/// The number of tensors in `graph`, not counting views.
std::size_t tensor_count(const Graph& graph);

/// The names of the inputs that `tensor` depends on, and descriptions of the variables.
std::set<std::string> inputs_behind(const Tensor& tensor);

/// The flops and elements that computing `tensor` from inputs and constants takes. They are infinite if it
/// depends on a variable. Counting stops once they pass `most`.
double work_behind(const Tensor& tensor, double most = HUGE_VAL);

/// The memory that `known_value` would take.
double bytes_behind(const Tensor& tensor);

/// Whether `tensor` depends on no input or variable.
bool is_known(const Tensor& tensor);

/// The elements of `tensor`, if it `is_known`. They are computed now, once, and must not be changed.
std::optional<Array> known_value(const Tensor& tensor);

/// Refuses options that no program could be compiled with. Objects that compile lazily call it to fail early.
void check_options(Options options);

}  // namespace plait::graph
