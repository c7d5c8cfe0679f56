// A launch for each pass of a Fourier transform, back and forth between two buffers.
#include "ops/fft.hpp"

#include "backends/gpu/lowering/lowering.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "base/shape.hpp"

namespace plait::gpu {
namespace {

template <class Number>
Pointer complex_table(Lowering& gpu, DType dtype, std::int64_t count, const Number& number) {
  return ops::visit_wide_float(dtype, [&]<class T>() {
    std::vector<std::complex<T>> numbers(count);
    for (std::int64_t k = 0; k < count; ++k) numbers[k] = static_cast<std::complex<T>>(number(k));
    return gpu.table(numbers);
  });
}

Kernel fft_kernel(std::string name, const Placed& from, const Placed& into) {
  Kernel kernel("fft.cl", std::move(name));
  pass_matrices(kernel, "from", from, from.layout.rank() - 2);
  pass_matrices(kernel, "into", into, into.layout.rank() - 2);
  kernel.type("T", from.dtype);
  return kernel;
}

void add_untangling(Lowering& gpu, const ops::Fft& op, const Placed& from, const Placed& into) {
  const std::int64_t terms = into.layout.shape.end()[-2];
  const std::int64_t count = into.layout.size() / 2;
  Kernel kernel = fft_kernel("untangle", from, into);
  kernel.pass("factors",
              complex_table(gpu, from.dtype, terms, [&](std::int64_t k) { return op.untangling_factor(k); }));
  kernel.pass("count", count).pass("terms", terms).pass("length", op.length() / 2);
  gpu.add("untangle", kernel.pass("is_inverse", op.is_inverse() ? 1 : 0).launch_over(count), 0);
}

}  // namespace

bool lower_fft(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<ops::Fft>(instr);
  if (op == nullptr) return false;
  if (instr.result().layout().size() == 0) return true;
  Placed from = gpu.place(instr.operand(0)).with(op->operand_lines(instr.operand(0).layout()));
  const Placed result = gpu.place(instr.result()).with(op->result_lines(instr.result().layout()));
  const std::int64_t length = op->is_real() ? op->length() / 2 : op->length();
  const int axis = from.layout.rank() - 2;
  const Layout dense = Layout::row_major(splice(from.layout.shape, axis, axis + 1, {length}));
  Placed spare = gpu.scratch(from.dtype, dense);
  Placed other = gpu.scratch(from.dtype, dense);

  if (op->kind() == ops::Fft::Kind::irfft) {
    add_untangling(gpu, *op, from, other);
    from = other;
  }
  const Pointer roots = complex_table(gpu, from.dtype, length, [&](std::int64_t k) {
    return ops::root_of_unity(op->is_inverse() ? length - k : k, length);
  });
  const Shape radices = length == 1 ? Shape{1} : ops::fft_radices(length);
  const bool ends_untangled = op->kind() == ops::Fft::Kind::rfft;
  std::int64_t span = 1;
  for (const std::int64_t radix : radices) {
    const bool is_last = span * radix == length;
    const Placed into = is_last && !ends_untangled ? result : spare;
    const std::int64_t count = dense.size() / 2 / radix;
    Kernel kernel = fft_kernel("fft_pass", from, into);
    kernel.define("RADIX", radix).pass("roots", roots).pass("count", count).pass("length", length);
    kernel.pass("span", span)
        .pass_real("scale", is_last && op->is_inverse() ? 1 / static_cast<double>(length) : 1, from.dtype);
    gpu.add(op->name(), kernel.launch_over(count), 1 / static_cast<double>(radices.size()));
    from = into;
    std::swap(spare, other);
    span *= radix;
  }
  if (ends_untangled) add_untangling(gpu, *op, from, result);
  return true;
}

}  // namespace plait::gpu
