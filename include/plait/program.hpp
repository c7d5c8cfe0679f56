// Statements other than ops. Each function checks its arguments and appends to `program`.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "plait/export.hpp"
#include "plait/graph.hpp"

namespace plait {

/// Appends all the statements of `more`.
PLAIT_API void append(Program& program, const Program& more);

/// Copies between tensors of one type and size, of any shapes, in row-major order. They may overlap.
PLAIT_API void copy(Program& program, const Tensor& from, const Tensor& into);

/// Runs the vertices that the set has when the Engine is compiled, in parallel.
PLAIT_API void execute(Program& program, const ComputeSet& set);

PLAIT_API void repeat(Program& program, std::int64_t count, const Program& body);

// A predicate is one element of any type, and is true unless it is zero.

/// Runs `condition`, and then, while `predicate` is true, `body` and `condition` again.
PLAIT_API void repeat_while(Program& program, const Program& condition, const Tensor& predicate,
                            const Program& body);
/// Like `repeat_while`, but goes on while `predicate` is false.
PLAIT_API void repeat_until(Program& program, const Program& condition, const Tensor& predicate,
                            const Program& body);
PLAIT_API void if_else(Program& program, const Tensor& predicate, const Program& if_true,
                       const Program& if_false = {});
/// Runs the case whose key equals `selector`, which is one integer, or else `otherwise`.
PLAIT_API void switch_on(Program& program, const Tensor& selector,
                         const std::map<std::int64_t, Program>& cases, const Program& otherwise = {});

// A stream is known by its name. Every transfer on it has one direction, type and size; `Engine::connect`
// gives it its other end.

PLAIT_API void receive(Program& program, const std::string& stream, const Tensor& into);
PLAIT_API void send(Program& program, const Tensor& from, const std::string& stream);

/// Writes a line such as `title: [1.0000000 1.5000000]` to standard output, or where `Engine::print_to` says.
PLAIT_API void print(Program& program, const std::string& title, const Tensor& tensor);

}  // namespace plait
