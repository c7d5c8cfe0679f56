#include "backends/gpu/codegen/kernel.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "backends/gpu/codegen/expression.hpp"
#include "backends/gpu/codegen/packs.hpp"
#include "backends/gpu/codegen/source.hpp"
#include "base/element.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

/// The largest position for a 32-bit `idx`. It leaves room to add two positions, or to step a little past the
/// last.
constexpr std::int64_t kNarrowReach = std::int64_t{1} << 30;
constexpr std::int64_t kMostGroups = (std::int64_t{1} << 31) - 1;
/// OpenCL guarantees only 1024 bytes of kernel parameters.
constexpr std::size_t kMostParameters = 128;

}  // namespace

std::string_view storage_type(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> std::string_view {
    constexpr int kWidth = std::countr_zero(sizeof(T));
    if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "f32" : "f64";
    if constexpr (std::is_signed_v<T>) return std::array{"i8", "i16", "i32", "i64"}[kWidth];
    return std::array{"u8", "u16", "u32", "u64"}[kWidth];
  });
}

std::string_view value_type(DType dtype) { return dtype == DType::float16 ? "f32" : storage_type(dtype); }

Kernel::Kernel(std::string_view file, std::string name) : file_(file), name_(std::move(name)) {}

Kernel& Kernel::pass(std::string_view name, const Placed& tensor) {
  const auto [first, end] = tensor.layout.bounds();
  return reach(end - first).reach(tensor.layout.size()).pass(name, Pointer(tensor.origin()));
}

Kernel& Kernel::pass(std::string_view name, Pointer pointer) {
  pointers_[std::string(name)] = std::move(pointer);
  return *this;
}

Kernel& Kernel::pass(std::string_view name, std::int64_t value) {
  numbers_[std::string(name)] = {value, Number::Kind::passed};
  return reach(value);
}

Kernel& Kernel::fix(std::string_view name, std::int64_t value) {
  numbers_[std::string(name)] = {value, Number::Kind::fixed};
  return reach(value);
}

Kernel& Kernel::pass_real(std::string_view name, double value, DType dtype) {
  numbers_[std::string(name)] =
      dtype == DType::float64
          ? Number{std::bit_cast<std::int64_t>(value), Number::Kind::float64}
          : Number{std::bit_cast<std::uint32_t>(static_cast<float>(value)), Number::Kind::float32};
  return *this;
}

Kernel& Kernel::type(const std::string& name, DType dtype) {
  types_ +=
      fmt::format("typedef {1} {0};\ntypedef {2} {0}_value;\n", name, storage_type(dtype), value_type(dtype));
  return define(name + "_IS_FLOAT", is_float(dtype) ? 1 : 0)
      .define(name + "_LOWEST", lowest(dtype))
      .define(name + "_HIGHEST", highest(dtype))
      .define(name + "_LOAD(x)", loaded("(x)", dtype))
      .define(name + "_STORE(x)", stored("(x)", dtype));
}

Kernel& Kernel::define(std::string_view macro, std::int64_t value) {
  return define(macro, std::to_string(value));
}

Kernel& Kernel::define(std::string_view macro, std::string_view text) {
  definitions_ += fmt::format("#define {} ", macro);
  for (const char character : text) {
    if (character == '\n') definitions_ += " \\";
    definitions_ += character;
  }
  definitions_ += "\n\n";
  return *this;
}

Kernel& Kernel::declare(std::string parameter) {
  extra_parameters_.push_back(std::move(parameter));
  return *this;
}

std::string Kernel::add_tensor(const Placed& tensor, std::string_view qualifier) {
  std::string name = fmt::format("t{}", pointers_.size());
  declare(fmt::format("GLOBAL {} {}* {}", qualifier, storage_type(tensor.dtype), name)).pass(name, tensor);
  return name;
}

bool Kernel::has_room_for(std::size_t tensors) const {
  return 2 + 2 * (pointers_.size() + tensors) + numbers_.size() < kMostParameters;
}

Kernel& Kernel::append(std::string_view statements) {
  appended_ += fmt::format("{{\n{}\n}}\n", statements);
  return *this;
}

std::string Kernel::spell(std::int64_t value) {
  if (value == 0 || value == 1) return std::to_string(value);
  std::string name = fmt::format("walk{}", extra_parameters_.size());
  declare("idx " + name).pass(name, value);
  return name;
}

Kernel& Kernel::walk(const std::vector<std::pair<std::string, Layout>>& layouts, bool keep_order) {
  std::vector<int> order = layouts[0].second.order();
  if (keep_order) std::iota(order.begin(), order.end(), 0);
  std::vector<Layout> merged;
  merged.reserve(layouts.size());
  for (const auto& [name, layout] : layouts) merged.push_back(layout);
  merged = merge_axes(merged, order);

  std::vector<std::string> sums(layouts.size(), "0");
  std::string rest = "(i)";
  for (int axis = merged[0].rank() - 1; axis >= 0; --axis) {
    const std::string extent = axis > 0 ? spell(merged[0].shape[axis]) : "";
    const std::string position = extent.empty() ? rest : fmt::format("{} % {}", rest, extent);
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      const std::int64_t stride = merged[i].strides[axis];
      if (stride != 0) sums[i] += fmt::format(" + {} * {}", position, spell(stride));
    }
    rest += " / " + extent;
  }
  for (std::size_t i = 0; i < layouts.size(); ++i) define(layouts[i].first + "_at(i)", "(" + sums[i] + ")");
  return *this;
}

Kernel& Kernel::reach(std::int64_t position) {
  reach_ = std::max(reach_, position < -kNarrowReach ? kNarrowReach : std::abs(position));
  return *this;
}

Launch Kernel::launch_over(std::int64_t items) const { return launch(divide_up(items, kGroupSize)); }

Launch Kernel::launch(std::int64_t groups, int group_size) const {
  if (groups > kMostGroups)
    fail("{} needs {} groups of work-items, past a GPU's limit of {}", name_, groups, kMostGroups);
  KernelSource source(file_, name_);
  for (const std::string& extra : extra_parameters_) source.parameters.emplace_back(extra);
  const auto given = [&](const auto& arguments, const Parameter& parameter) -> const auto& {
    const auto found = arguments.find(parameter.name);
    if (found == arguments.end())
      throw std::logic_error(fmt::format("{} was not given {}", name_, parameter.name));
    return found->second;
  };

  // The file's parameters become variables, initialised from the kernel's actual parameters.
  Launch launch{.kernel = "plait_" + name_, .source = {}, .groups = groups, .group_size = group_size};
  std::string pointers = "GLOBAL Control* control";
  std::string offsets = ", i64 step_number";
  std::string words;
  std::string variables;
  for (const Parameter& parameter : source.parameters) {
    const auto& [type, name] = parameter;
    std::string value = name + "_word";
    if (parameter.is_pointer()) {
      launch.pointers.push_back(given(pointers_, parameter));
      pointers += fmt::format(", GLOBAL char* {}_memory", name);
      offsets += ", i64 " + value;
      value = fmt::format("{}_memory + {}", name, value);
    } else {
      const auto [bits, kind] = given(numbers_, parameter);
      if (kind == Number::Kind::fixed || 2 + 2 * pointers_.size() + launch.words.size() >= kMostParameters) {
        value = fmt::format("(i64){:#x}UL", static_cast<std::uint64_t>(bits));
      } else {
        launch.words.push_back(bits);
        words += ", i64 " + value;
      }
      if (kind == Number::Kind::float32) value = fmt::format("F32_OF_BITS({})", value);
      if (kind == Number::Kind::float64) value = fmt::format("F64_OF_BITS({})", value);
    }
    variables += fmt::format("  {0} {1} = ({0})({2});\n", type, name, value);
  }
  if (source.parameters.size() != pointers_.size() + numbers_.size())
    throw std::logic_error(fmt::format("{} was given an argument that it does not take", name_));

  if (!appended_.empty()) {
    source.body +=
        fmt::format("\n{}if (ITEM == 0) {{\n{}}}", groups == 1 ? "GLOBAL_BARRIER();\n" : "", appended_);
  }
  // PoCL miscompiles what follows the last barrier of a kernel that may return before its first.
  const bool has_barriers =
      source.body.find("SHARED") != std::string::npos || source.body.find("BARRIER") != std::string::npos;
  const bool is_narrow = std::max(reach_, groups * group_size) < kNarrowReach;
  launch.source = fmt::format(
      "#define GROUP_SIZE {}\n#define INDEX_TYPE {}\n{}{}{}{}KERNEL void {}({}{}{}) {{\n"
      "  HEED_HALT();\n{}{}\n{}}}\n",
      group_size, is_narrow ? "i32" : "i64", definitions_, kernel_text("prelude.cl"), types_, source.helpers,
      launch.kernel, pointers, offsets, words, variables, source.body, has_barriers ? "  BARRIER();\n" : "");
  return launch;
}

}  // namespace plait::gpu
