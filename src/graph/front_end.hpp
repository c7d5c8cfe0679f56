// What importers and libraries may do with a Graph beyond its public interface.
#pragma once

#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plait/experimental/ir.hpp"
#include "plait/plait.hpp"

namespace plait::graph {

/// Appends `op` to `program`, and returns its result.
Tensor apply(Program& program, const std::shared_ptr<const ir::Op>& op, const std::vector<Tensor>& operands);
/// Likewise, for an op with any number of results.
std::vector<Tensor> apply_all(Program& program, const std::shared_ptr<const ir::Op>& op,
                              const std::vector<Tensor>& operands);

/// Like `cast`, but `x` itself if that has the type already. From float32 to float16 it need not round.
Tensor as_type(Program& program, const Tensor& x, DType dtype);

/// The value that `x` has at this point. That is `x` itself, unless it views what may be written later.
Tensor snapshot(Program& program, const Tensor& x);

/// Returns a copy of `status`, which is int32, for a library to give to its user. If nothing in an Engine
/// reads that copy (no statement, vertex, output or host read), a run throws InputError at this point when an
/// element is a key of `failures`, with that key's message.
Tensor fail_unless_read(Program& program, const Tensor& status, std::map<std::int32_t, std::string> failures);

/// Names the work that is added while it lives, in profiles and messages.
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

/// Leaving out views.
std::size_t tensor_count(const Graph& graph);

/// The names of the inputs that `tensor` depends on, and descriptions of the variables.
std::set<std::string> inputs_behind(const Tensor& tensor);

/// The flops and elements that computing `tensor` from inputs and constants takes. Infinite if a variable is
/// behind it. Counting stops once they pass `most`.
double work_behind(const Tensor& tensor, double most = HUGE_VAL);

/// The memory that `known_value` would take.
double bytes_behind(const Tensor& tensor);

/// Whether `tensor` depends on no input or variable.
bool is_known(const Tensor& tensor);

/// The elements of `tensor`, if it `is_known`. They are computed now, once, and must not be changed.
std::optional<Array> known_value(const Tensor& tensor);

/// Refuses options that no program could be compiled with. For objects that compile only later.
void check_options(Options options);

}  // namespace plait::graph
