#include "backends/cpu/matmul.hpp"

#include <cstring>

#include "base/fail.hpp"

namespace plait::cpu {
namespace {

Placed transposed(Placed tensor) {
  std::swap(tensor.layout.shape.end()[-2], tensor.layout.shape.back());
  std::swap(tensor.layout.strides.end()[-2], tensor.layout.strides.back());
  return tensor;
}

/// Where every matrix of a batch has the same right-hand side, stacks them into one taller product.
void stack_batch(Layout& a, Layout& b, std::span<Layout* const> results) {
  const Layout shared = distinct(b);
  const Shape b_shape(b.shape.end() - 2, b.shape.end());
  const auto stacked = [](const Layout& x) { return x.reshape({x.size() / x.shape.back(), x.shape.back()}); };
  if (shared.size() != element_count(b_shape) || !stacked(a)) return;
  if (!std::ranges::all_of(results, [&](const Layout* x) { return stacked(*x).has_value(); })) return;
  a = stacked(a).value();
  b = shared.reshape(b_shape).value();
  for (Layout* result : results) *result = stacked(*result).value();
}

/// y = x * matrix for each of a batch, where x is [1, depth] and y is the destination or its transpose.
/// Each element of the matrix is used once, so packing it would only double the traffic.
template <class T>
void lower_vector_product(const Placed& vector, const Placed& matrix, const Destination& to,
                          PlanBuilder& builder) {
  const Matrices x = with_contiguous_rows(builder, vector);
  const bool by_dots = has_contiguous_rows(transposed(matrix).layout) && x.columns > 1;
  const Matrices w = by_dots ? Matrices(transposed(matrix)) : with_contiguous_rows(builder, matrix);
  const std::int64_t length = matrix.layout.shape.back();
  const bool is_row = to.c.rows == 1;

  // A part of y stays in the first-level cache.
  constexpr std::int64_t kMostLength = 4096;
  constexpr std::int64_t kUnit = 16;
  const std::int64_t batch = x.count();
  const std::int64_t wanted =
      task_count(builder, static_cast<double>(matrix.layout.size()) / 4, batch * ceil_div(length, kUnit));
  const std::int64_t parts =
      std::max(ceil_div(length, kMostLength),
               ceil_div(std::min<std::int64_t>(wanted, by_dots ? wanted : builder.threads()), batch));

  const auto block_of = [=](std::int64_t task) {
    const Range part = part_of(length, parts, task % parts, kUnit);
    return is_row ? Block{task / parts, {0, 1}, part} : Block{task / parts, part, {0, 1}};
  };
  const auto run = [=, kernels = pick<T>(gemm_kernels())](const Frame& frame, std::int64_t task) {
    const auto [item, rows, columns] = block_of(task);
    const Range part = is_row ? columns : rows;
    T* y = frame.local<T>();
    const T* factors = x.in<const T>(frame, item).data;
    if (by_dots) {
      kernels.dot_rows(w.in<const T>(frame, item).from(part.begin), factors, y, part.size(), x.columns);
    } else {
      kernels.mix_rows(w.in<const T>(frame, item).from(0, part.begin), factors, y, x.columns, part.size());
    }
    kernels.finish({y, 1}, 1, to.finish_in<T>(frame, item).from(rows.begin, columns.begin),
                   to.c.in<T>(frame, item).from(rows.begin, columns.begin), rows.size(), columns.size());
  };
  add_product_step(
      builder,
      to.activation.after({"matrix-vector", batch * parts, run, kMostLength * sizeof(T)}, to.c.columns,
                          [=](std::int64_t task, const Activation::Visit& visit) { visit(block_of(task)); }));
}

/// Packs each distinct matrix of `b`, a view of `bag`. Returns them as a batch of single rows.
template <class T>
Matrices pack_panels(const ir::Bag& bag, const Layout& b, const Gemm<T>& gemm, PlanBuilder& builder) {
  const Matrices source(Placed{{}, bag.dtype(), distinct(b)});
  const GemmKernels<T> kernels = gemm.kernels();
  const std::int64_t width = kernels.panel_width;
  const std::int64_t count = source.count();
  const std::int64_t wanted =
      task_count(builder, static_cast<double>(source.tensor.layout.size()) / 2, count * source.rows);
  const std::int64_t parts = ceil_div(wanted, count);

  const auto pack = [=, copy = copy_kernel(sizeof(T))](std::byte* result, auto bags, std::int64_t task) {
    const Range rows = part_of(source.rows, parts, task % parts);
    const std::byte* from =
        bags[0] + (b.offset + source.offset(task / parts) + rows.begin * source.row_stride) * sizeof(T);
    const Rows<T> panels{
        reinterpret_cast<T*>(result) + task / parts * gemm.packed_size() + rows.begin * width,
        gemm.panel_size()};
    pack_rows(kernels, copy, {from, source.row_stride, source.column_stride}, panels, rows.size(),
              source.columns);
  };
  Shape shape = source.tensor.layout.shape;
  shape.end()[-2] = 1;
  shape.back() = gemm.packed_size();
  const std::string recipe =
      fmt::format("panels of {} from {} {} {}", width, source.tensor.layout.shape, b.strides, b.offset);
  const Address packed =
      builder.derive({recipe, {&bag}, element_count(shape) * sizeof(T), count * parts, pack});

  Shape batched = shape;
  std::copy(b.shape.begin(), b.shape.end() - 2, batched.begin());
  return Matrices(Placed{packed, bag.dtype(), Layout::row_major(shape).broadcast_to(batched)});
}

/// The left-hand sides of a batch, whose slabs are copied to the start of a thread's scratch if that pays.
template <class T>
class LeftRows {
 public:
  LeftRows(Matrices a, const Gemm<T>& gemm)
      : a_(std::move(a)),
        copies_(a_.column_stride != 1 || gemm.should_copy(a_.row_stride)),
        pitch_(gemm.slab_pitch()),
        local_bytes_(copies_ ? gemm.slab_bytes() : 0) {}

  std::size_t local_bytes() const { return local_bytes_; }

  Rows<const T> operator()(const Frame& frame, const Gemm<T>::Task& task, Range slab) const {
    const Rows<const T> rows =
        a_.in<const T>(frame, task.item).from(task.rows.begin, slab.begin * a_.column_stride);
    if (!copies_) return rows;
    copy_({reinterpret_cast<const std::byte*>(rows.data), a_.row_stride, a_.column_stride},
          as_bytes<T>({frame.local<T>(), pitch_}), task.rows.size(), slab.size());
    return {frame.local<T>(), pitch_};
  }

 private:
  Matrices a_;
  bool copies_;
  std::int64_t pitch_;
  std::size_t local_bytes_;
  CopyKernel copy_ = copy_kernel(sizeof(T));
};

template <class T>
void add_matmul_step(PlanBuilder& builder, const Gemm<T>& gemm, const Destination& to, runtime::Step step) {
  const auto blocks = [gemm](std::int64_t task, const Activation::Visit& visit) { visit(gemm.task(task)); };
  add_product_step(builder, to.activation.after(std::move(step), gemm.most_columns(), blocks));
}

template <class T>
void lower_classical(const Matrices& a, const ir::Bag& b_bag, const Layout& b, const Destination& to,
                     PlanBuilder& builder) {
  const Gemm<T> gemm(builder, a.count(), to.c.rows, to.c.columns, a.columns);
  const Matrices packed = pack_panels(b_bag, b, gemm, builder);
  const LeftRows<T> left(a, gemm);
  const auto run = [=](const Frame& frame, std::int64_t index) {
    const auto task = gemm.task(index);
    gemm.run(
        task, [&](Range slab) { return left(frame, task, slab); }, packed.in<const T>(frame, task.item).data,
        to.c.in<T>(frame, task.item).from(task.rows.begin, task.columns.begin),
        to.finish_in<T>(frame, task.item).from(task.rows.begin, task.columns.begin));
  };
  add_matmul_step(builder, gemm, to, {"matmul", gemm.tasks(), run, left.local_bytes()});
}

/// Up to this many rows, writing a packed copy of `b` to memory costs much compared with the product.
constexpr std::int64_t kFewRows = 256;

/// Each task takes all the rows, and packs its own blocks of `b` in its cache.
template <class T>
void lower_few_rows(const Matrices& a, const Matrices& b, const Destination& to, PlanBuilder& builder) {
  const Gemm<T> gemm(builder, a.count(), to.c.rows, to.c.columns, a.columns, Packing::by_task);
  const LeftRows<T> left(a, gemm);
  // The odd row keeps the panels, which packing crosses, out of each other's cache sets.
  const std::int64_t panel_rows = gemm.most_slab_depth() + 1;
  const auto run = [=, copy = copy_kernel(sizeof(T))](const Frame& frame, std::int64_t index) {
    const auto task = gemm.task(index);
    const auto panels_of = [&](Range slab) {
      const Rows<T> panels{reinterpret_cast<T*>(frame.local() + left.local_bytes()),
                           panel_rows * gemm.kernels().panel_width};
      const T* from = b.in<const T>(frame, task.item).at(slab.begin, task.columns.begin * b.column_stride);
      pack_rows(gemm.kernels(), copy,
                {reinterpret_cast<const std::byte*>(from), b.row_stride, b.column_stride}, panels,
                slab.size(), task.columns.size());
      return typename Gemm<T>::Panels{{panels.data, panels.pitch}};
    };
    gemm.run_slabs(
        task, [&](Range slab) { return left(frame, task, slab); }, panels_of,
        to.c.in<T>(frame, task.item).from(task.rows.begin, task.columns.begin),
        to.finish_in<T>(frame, task.item).from(task.rows.begin, task.columns.begin));
  };
  add_matmul_step(
      builder, gemm, to,
      {"matmul", gemm.tasks(), run, left.local_bytes() + panel_rows * gemm.most_columns() * sizeof(T)});
}

template <class T>
void lower_into(const ir::Instr& instr, const ops::Epilogue& epilogue, Placed c, PlanBuilder& builder) {
  Placed a = builder.place(instr.operand(0));
  Layout b = instr.operand(1).layout();
  const auto place_b = [&] {
    return builder.place(instr.operand(1)).with(b);
  };  // constant weights may only be packed

  std::optional<Placed> residual;
  std::vector<Layout*> results = {&c.layout};
  if (epilogue.residual) {
    residual = with_contiguous_rows(builder, builder.place(instr.operand(epilogue.residual_slot()))).tensor;
    results.push_back(&residual->layout);
  }
  Activation activation(instr, epilogue, c, builder);
  for (Placed& tensor : activation.tensors) results.push_back(&tensor.layout);
  stack_batch(a.layout, b, results);

  Destination to{Matrices(c), PlacedFinish(instr, epilogue, builder), std::optional<Matrices>(residual),
                 std::move(activation)};
  if (to.residual) to.finish.residual = {to.residual->origin, to.residual->row_stride};

  // Weights that other shapes will want packed are packed for one row too, so that there is one copy of them.
  const bool is_weights = instr.operand(1).bag().kind() == ir::Bag::Kind::constant;
  if (to.c.rows == 1 && !(is_weights && builder.expects_more_plans() && to.c.columns > 1))
    return lower_vector_product<T>(a, place_b(), to, builder);
  if (to.c.columns == 1) return lower_vector_product<T>(transposed(place_b()), transposed(a), to, builder);
  if (builder.math() == Math::fast && !is_weights) {
    if (const int levels = strassen_depth(to.c.rows, to.c.columns, a.layout.shape.back())) {
      const Matrices left = with_contiguous_rows(builder, a);
      lower_strassen(left, with_contiguous_rows(builder, place_b()), to, levels, builder);
      return to.activation.add_step(builder);
    }
  }
  if (!is_weights && to.c.rows <= kFewRows)
    return lower_few_rows<T>(Matrices(a), Matrices(place_b()), to, builder);
  lower_classical<T>(Matrices(a), instr.operand(1).bag(), b, to, builder);
}

}  // namespace

Matrices with_contiguous_rows(PlanBuilder& builder, const Placed& tensor) {
  const Layout once = distinct(tensor.layout);
  const Placed staged =
      stage_operand(builder, tensor.with(once), has_contiguous_rows(once), Layout::row_major(once.shape));
  return Matrices(staged.with(staged.layout.broadcast_to(tensor.layout.shape)));
}

void lower_matmul(const ir::Instr& instr, const ops::MatMul& op, PlanBuilder& builder) {
  const Placed result = builder.place(instr.result());
  stage_result(builder, result, has_contiguous_rows(result.layout), Layout::row_major(result.layout.shape),
               [&](const Placed& c) {
                 ops::visit_wide_float(c.dtype,
                                       [&]<class T>() { lower_into<T>(instr, op.epilogue(), c, builder); });
               });
}

}  // namespace plait::cpu
