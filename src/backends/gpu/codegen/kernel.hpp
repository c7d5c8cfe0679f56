#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/gpu/runtime/work.hpp"
#include "runtime/plan_builder.hpp"

namespace plait::gpu {

using ir::Layout;
using runtime::Placed;

/// The memory that a group may share. It is the least that OpenCL promises, and CUDA has more.
inline constexpr std::int64_t kSharedBytes = 32 << 10;

/// One kernel of a file in kernels/, with its arguments, which are given by name.
///
/// The file declares it as `KERNEL void name(parameters) {` at the start of a line, and ends it with `}` at
/// the start of another. A parameter is `GLOBAL [const] TYPE* name` or `TYPE name`. The file's other kernels
/// are left out, and `#include "other.cl"` works. A kernel with barriers may return early only if all of its
/// group do.
class Kernel {
 public:
  Kernel(std::string_view file, std::string name);

  /// Passes a pointer to the element of `tensor` whose index is zero.
  Kernel& pass(std::string_view name, const Placed& tensor);
  Kernel& pass(std::string_view name, Pointer pointer);
  /// Passes an integer at each launch, so that other values need no other kernel.
  Kernel& pass(std::string_view name, std::int64_t value);
  /// Compiles an integer in. Use it for a divisor in an inner loop, or a value that decides a branch.
  Kernel& fix(std::string_view name, std::int64_t value);
  /// `dtype` is float32 or float64.
  Kernel& pass_real(std::string_view name, double value, DType dtype);

  /// `typedef`s `name` as what holds a `dtype` in memory. Also defines `name_IS_FLOAT`, `name_LOWEST` and
  /// `name_HIGHEST` (infinities for floats); `name_value`, the type that it is computed in, which differs
  /// only for float16; and `name_LOAD(x)` and `name_STORE(x)`, which convert between the two.
  Kernel& type(const std::string& name, DType dtype);
  Kernel& define(std::string_view macro, std::int64_t value);
  /// `macro` may have parameters, and `text` many lines.
  Kernel& define(std::string_view macro, std::string_view text);
  /// Adds a parameter that the file does not list, for generated code: `GLOBAL const f32* x0`.
  Kernel& declare(std::string parameter);
  /// Declares and passes `tensor` under a new name, which it returns. `qualifier` is "const" or empty.
  std::string add_tensor(const Placed& tensor, std::string_view qualifier);
  /// Returns the name of a new parameter that holds `value`, or for 0 and 1 the number itself.
  std::string spell(std::int64_t value);
  /// Whether a device allows this many more pointers.
  bool has_room_for(std::size_t tensors) const;
  /// Has the first work-item run `statements` last. If there is one group, they see all that it has written.
  /// The kernel must not return early.
  Kernel& append(std::string_view statements);

  /// For layouts of one shape, defines `name_at(i)`: the distance of element i from the one at index zero.
  /// Elements are counted in the first layout's order in memory, or in row-major order if `keep_order`.
  Kernel& walk(const std::vector<std::pair<std::string, Layout>>& layouts, bool keep_order = false);

  /// `idx` has 32 bits if no tensor, integer or count of work-items is large. This makes that choice allow
  /// for a `position` that the kernel computes itself.
  Kernel& reach(std::int64_t position);

  /// Throws std::logic_error unless each parameter has been given, and nothing else.
  Launch launch(std::int64_t groups, int group_size = kGroupSize) const;
  /// Launches a work-item for each of `items`, and the few more that fill the last group.
  Launch launch_over(std::int64_t items) const;

 private:
  struct Number {
    enum class Kind : std::uint8_t { passed, fixed, float32, float64 };
    std::int64_t bits;
    Kind kind;
  };

  std::string_view file_;
  std::string name_;
  std::string types_;
  std::string definitions_;
  std::string appended_;
  std::vector<std::string> extra_parameters_;
  std::map<std::string, Pointer> pointers_;
  std::map<std::string, Number> numbers_;
  std::int64_t reach_ = 0;
};

/// The prelude's name for what holds a `dtype` in memory, such as "f32".
std::string_view storage_type(DType dtype);
/// The prelude's name for the type that a `dtype` is computed in.
std::string_view value_type(DType dtype);

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace plait::gpu
