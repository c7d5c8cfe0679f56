#include "backends/cpu/matmul.hpp"

#include <cstring>

#include "backends/cpu/narrow/encoded_matmul.hpp"
#include "backends/cpu/narrow/rounded_matmul.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

Placed transposed(Placed tensor) {
  std::swap(tensor.layout.shape.end()[-2], tensor.layout.shape.back());
  std::swap(tensor.layout.strides.end()[-2], tensor.layout.strides.back());
  if (!tensor.lengths.empty()) std::swap(tensor.lengths.end()[-2], tensor.lengths.back());
  return tensor;
}

/// The rows of a batch of matrices as those of one, if only the outermost of their axes has a length.
std::optional<Placed> stacked(const Placed& x) {
  const int last = x.layout.rank() - 1;
  const std::int64_t rows = x.layout.size() / x.layout.shape[last];
  const std::optional<Layout> layout = x.layout.reshape({rows, x.layout.shape[last]});
  if (!layout) return std::nullopt;
  Placed matrix = x.with(*layout);
  if (x.lengths.empty()) return matrix;
  int outer = 0;
  while (outer < last - 1 && x.layout.shape[outer] == 1) ++outer;
  if (std::any_of(x.lengths.begin() + outer + 1, x.lengths.end() - 1, std::mem_fn(&Length::is_open)))
    return std::nullopt;
  matrix.lengths = {x.lengths[outer].times(rows / x.layout.shape[outer]), x.lengths[last]};
  return matrix;
}

/// Where every matrix of a batch has the same right-hand side, stacks them into one taller product.
void stack_batch(Placed& b, std::span<Placed* const> others) {
  const Shape shape(b.layout.shape.end() - 2, b.layout.shape.end());
  const Layout shared = distinct(b.layout);
  if (shared.size() != element_count(shape)) return;
  if (!std::ranges::all_of(others, [](const Placed* x) { return stacked(*x).has_value(); })) return;
  b.layout = shared.reshape(shape).value();
  if (!b.lengths.empty()) b.lengths.erase(b.lengths.begin(), b.lengths.end() - 2);
  for (Placed* x : others) *x = stacked(*x).value();
}

/// The masks of one operand may have been dropped, and those of the other not.
Length depth_of(const Placed& a, const Placed& b) {
  const Length depth = a.length(a.layout.rank() - 1);
  return depth.is_open() ? depth : b.length(b.layout.rank() - 2);
}

/// y = x * matrix for each of a batch, where x is [1, depth] and y is the destination or its transpose.
/// Each element of the matrix is used once, so packing it would only double the traffic.
template <class T>
void lower_vector_product(const Placed& vector, const Placed& matrix, const Destination& to,
                          PlanBuilder& builder) {
  const Matrices x = with_contiguous_rows(builder, vector);
  const bool by_dots = has_contiguous_rows(transposed(matrix).layout) && x.columns > 1;
  const Matrices w = by_dots ? Matrices(transposed(matrix)) : with_contiguous_rows(builder, matrix);
  const bool is_row = to.c.rows == 1;
  const Length length = is_row ? to.c.open_columns() : to.c.open_rows();
  const Length depth = depth_of(vector, matrix);

  // A part of y stays in the first-level cache.
  constexpr std::int64_t kMostLength = 4096;
  constexpr std::int64_t kUnit = 16;
  const std::int64_t batch = x.count();
  const auto parts_for = [=, threads = builder.threads()](std::int64_t count, std::int64_t terms) {
    const std::int64_t wanted =
        task_count(threads, static_cast<double>(batch * count * terms) / 4, batch * ceil_div(count, kUnit));
    return std::max(ceil_div(count, kMostLength),
                    ceil_div(std::min<std::int64_t>(wanted, by_dots ? wanted : threads), batch));
  };
  const std::int64_t most_parts = parts_for(length.most(), depth.most());
  const bool is_open = length.is_open() || depth.is_open();
  const auto parts_in = [=](const Frame& frame) {
    return is_open ? parts_for(length.in(frame), depth.in(frame)) : most_parts;
  };
  const auto block_of = [=](const Frame& frame, std::int64_t task) {
    const std::int64_t parts = parts_in(frame);
    const Range part = part_of(length.in(frame), parts, task % parts, kUnit);
    return is_row ? Block{task / parts, {0, 1}, part} : Block{task / parts, part, {0, 1}};
  };
  const auto run = [=, kernels = pick<T>(gemm_kernels())](const Frame& frame, std::int64_t task) {
    const auto [item, rows, columns] = block_of(frame, task);
    const Range part = is_row ? columns : rows;
    T* y = frame.local<T>();
    const T* factors = x.in<const T>(frame, item).data;
    if (by_dots) {
      kernels.dot_rows(w.in<const T>(frame, item).from(part.begin), factors, y, part.size(), depth.in(frame));
    } else {
      kernels.mix_rows(w.in<const T>(frame, item).from(0, part.begin), factors, y, depth.in(frame),
                       part.size());
    }
    kernels.finish({y, 1}, 1, to.finish_in<T>(frame, item).from(rows.begin, columns.begin),
                   to.c.in<T>(frame, item).from(rows.begin, columns.begin), rows.size(), columns.size());
  };
  runtime::Step step{"matrix-vector", batch * most_parts, run, kMostLength * sizeof(T)};
  if (is_open)
    step.count_tasks = [=](const Frame& frame) { return length.in(frame) > 0 ? batch * parts_in(frame) : 0; };
  const auto blocks = [=](const Frame& frame, std::int64_t task, const Activation::Visit& visit) {
    visit(block_of(frame, task));
  };
  add_product_step(builder, to.activation.after(std::move(step), to.c.columns, blocks));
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
  const std::int64_t parts = gemm.packing_tasks(ceil_div(wanted, count));

  const auto pack = [=, copy = copy_kernel(sizeof(T))](std::byte* result, auto bags, std::int64_t task) {
    const Block block = gemm.packing_task(parts, task % parts);
    const std::int64_t first = b.offset + source.offset(task / parts) + block.rows.begin * source.row_stride +
                               block.columns.begin * source.column_stride;
    T* packed = reinterpret_cast<T*>(result) + task / parts * gemm.packed_size();
    pack_rows(kernels, copy, {bags[0] + first * sizeof(T), source.row_stride, source.column_stride},
              gemm.panels_at(packed, block), block.rows.size(), block.columns.size());
    gemm.balance(packed, block);
  };
  Shape shape = source.tensor.layout.shape;
  shape.end()[-2] = 1;
  shape.back() = gemm.packed_size();
  const std::string recipe = fmt::format("panels of {} in {} from {} {} {}", width, gemm.panel_size(),
                                         source.tensor.layout.shape, b.strides, b.offset);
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
  LeftRows(Matrices a, const OpenGemm<T>& gemm)
      : a_(std::move(a)),
        copies_(a_.column_stride != 1 || gemm.at_capacity().should_copy(a_.row_stride)),
        local_bytes_(copies_ ? align(gemm.slab_bytes()) : 0) {}

  std::size_t local_bytes() const { return local_bytes_; }

  Rows<const T> operator()(const Frame& frame, const Gemm<T>& gemm, const Block& task, Range slab) const {
    const Rows<const T> rows =
        a_.in<const T>(frame, task.item).from(task.rows.begin, slab.begin * a_.column_stride);
    if (!copies_) return rows;
    copy_({reinterpret_cast<const std::byte*>(rows.data), a_.row_stride, a_.column_stride},
          as_bytes<T>({frame.local<T>(), gemm.slab_pitch()}), task.rows.size(), slab.size());
    return {frame.local<T>(), gemm.slab_pitch()};
  }

 private:
  Matrices a_;
  bool copies_;
  std::size_t local_bytes_;
  CopyKernel copy_ = copy_kernel(sizeof(T));
};

template <class T>
void lower_packing_ahead(const Matrices& a, const ir::Bag& b_bag, const Layout& b, const Destination& to,
                         Packing packing, PlanBuilder& builder) {
  const OpenGemm<T> open(builder.threads(), a.count(), to.c.open_rows(), to.c.columns, a.columns, packing);
  const Matrices packed = pack_panels(b_bag, b, open.at_capacity(), builder);
  const LeftRows<T> left(a, open);
  const auto run = [=](const Frame& frame, std::int64_t index) {
    const Gemm<T> gemm = open.in(frame);
    const Block task = gemm.task(index);
    gemm.run(
        task, [&](Range slab) { return left(frame, gemm, task, slab); },
        packed.in<const T>(frame, task.item).data,
        to.c.in<T>(frame, task.item).from(task.rows.begin, task.columns.begin),
        to.finish_in<T>(frame, task.item).from(task.rows.begin, task.columns.begin),
        frame.local() + left.local_bytes());
  };
  add_matmul_step(builder, packing == Packing::paired ? "paired matmul" : "matmul", open, to, run,
                  left.local_bytes() + open.pairing_bytes());
}

/// Packing gains nothing for matrices that fit the first-level cache as they are.
template <class T>
bool is_read_in_place(const Matrices& b, std::int64_t panel_width) {
  constexpr std::int64_t kNearBytes = 32 << 10;
  return b.column_stride == 1 && b.row_stride >= b.columns && b.columns % panel_width == 0 &&
         !b.open_columns().is_open() && b.rows * b.row_stride * std::int64_t{sizeof(T)} <= kNearBytes;
}

/// Each task packs its own blocks of `b` in its cache.
template <class T>
void lower_packing_by_task(const Matrices& a, const Matrices& b, const Destination& to,
                           PlanBuilder& builder) {
  const OpenGemm<T> open(builder.threads(), a.count(), to.c.open_rows(), to.c.open_columns(),
                         depth_of(a.tensor, b.tensor), Packing::by_task);
  const LeftRows<T> left(a, open);
  const bool is_in_place = is_read_in_place<T>(b, open.at_capacity().kernels().panel_width);
  const auto run = [=, copy = copy_kernel(sizeof(T))](const Frame& frame, std::int64_t index) {
    const Gemm<T> gemm = open.in(frame);
    const Block task = gemm.task(index);
    const auto panels_of = [&](Range slab) {
      const T* from = b.in<const T>(frame, task.item).at(slab.begin, task.columns.begin * b.column_stride);
      if (is_in_place) return Rows<const T>{from, gemm.kernels().panel_width};
      const Rows<T> panels{reinterpret_cast<T*>(frame.local() + left.local_bytes()),
                           gemm.panel_rows() * gemm.kernels().panel_width};
      pack_rows(gemm.kernels(), copy,
                {reinterpret_cast<const std::byte*>(from), b.row_stride, b.column_stride}, panels,
                slab.size(), task.columns.size());
      return Rows<const T>{panels.data, panels.pitch};
    };
    gemm.run_slabs(
        task, [&](Range slab) { return left(frame, gemm, task, slab); }, panels_of,
        to.c.in<T>(frame, task.item).from(task.rows.begin, task.columns.begin),
        to.finish_in<T>(frame, task.item).from(task.rows.begin, task.columns.begin),
        is_in_place ? b.row_stride : 0);
  };
  add_matmul_step(builder, "matmul", open, to, run, left.local_bytes() + open.panel_bytes());
}

Factors place_factors(const ir::Instr& instr, const ops::Epilogue& epilogue, Placed c, PlanBuilder& builder) {
  Placed a = builder.place(instr.operand(0));
  const ir::Object& right = instr.operand(1);
  Placed b{{}, right.dtype(), right.layout(), builder.lengths_of(right)};

  std::optional<Placed> residual;
  std::vector<Placed*> others = {&a, &c};
  if (epilogue.residual) {
    residual = with_contiguous_rows(builder, builder.place(instr.operand(epilogue.residual_slot()))).tensor;
    others.push_back(&*residual);
  }
  Activation activation(instr, epilogue, c, builder);
  for (Placed& tensor : activation.tensors) others.push_back(&tensor);
  stack_batch(b, others);

  Destination to{Matrices(c), PlacedFinish(instr, epilogue, builder), std::optional<Matrices>(residual),
                 std::move(activation)};
  if (to.residual) to.finish.residual = {to.residual->origin, to.residual->row_stride};
  return {std::move(a), std::move(b), std::move(to)};
}

/// Whether the weights are one matrix, and large enough to repay keeping it in 16 bits.
bool is_worth_narrowing(const Layout& weights) {
  const std::int64_t depth = weights.shape.end()[-2];
  return depth >= 32 && weights.shape.back() >= 32 &&
         Matrices(Placed{{}, DType::float32, distinct(weights)}).count() == 1;
}

template <class T>
void lower_floats(const Factors& factors, const ir::Object& right, PlanBuilder& builder) {
  const Placed& a = factors.a;
  const Placed& b = factors.b;
  const Destination& to = factors.to;
  const auto place_b = [&] { return Placed{builder.address_of(right.bag()), b.dtype, b.layout, b.lengths}; };

  const bool is_weights = right.bag().kind() == ir::Bag::Kind::constant && !depth_of(a, b).is_open();
  if (b.dtype == DType::float32 && is_weights && is_worth_narrowing(b.layout)) {
    if (builder.math() == Math::reduced && can_round())
      return lower_rounded_matmul(factors, right.bag(), builder);
    // Tall products are quicker from float32 panels, which need no decoding and can be paired.
    if (const auto halved =
            builder.generates_tokens() ? pack_halved(right.bag(), b.layout, builder) : std::nullopt)
      return lower_encoded_product(factors, *halved, /*may_round=*/false, builder);
  }
  // Weights that other shapes will want packed are packed for one row too, so that there is one copy of them.
  if (to.c.rows == 1 && !(is_weights && builder.expects_more_plans() && to.c.columns > 1))
    return lower_vector_product<T>(a, place_b(), to, builder);
  if (to.c.columns == 1) return lower_vector_product<T>(transposed(place_b()), transposed(a), to, builder);
  const bool is_open = !a.lengths.empty() || !b.lengths.empty();
  const Packing ahead = packing_ahead(builder, b.dtype, to.c.rows, to.c.columns, a.layout.shape.back());
  if (builder.math() != Math::strict && !is_weights && !is_open) {
    if (const int levels = strassen_depth(to.c.rows, to.c.columns, a.layout.shape.back(), ahead)) {
      const Matrices left = with_contiguous_rows(builder, a);
      lower_strassen(left, with_contiguous_rows(builder, place_b()), to, levels, builder);
      return to.activation.add_step(builder);
    }
  }
  if (!is_weights && (is_open || to.c.rows <= kFewRows))
    return lower_packing_by_task<T>(Matrices(a), Matrices(place_b()), to, builder);
  lower_packing_ahead<T>(Matrices(a), right.bag(), b.layout, to, ahead, builder);
}

}  // namespace

Matrices with_contiguous_rows(PlanBuilder& builder, const Placed& tensor) {
  const Placed once = distinct(tensor);
  const Placed staged =
      stage_operand(builder, once, has_contiguous_rows(once.layout), Layout::row_major(once.layout.shape));
  return Matrices(
      {staged.base, staged.dtype, staged.layout.broadcast_to(tensor.layout.shape), tensor.lengths});
}

void with_factors(const ir::Instr& instr, const ops::Epilogue& epilogue, PlanBuilder& builder,
                  const std::function<void(const Factors&)>& lower) {
  const Placed result = builder.place(instr.result());
  stage_result(builder, result, has_contiguous_rows(result.layout), Layout::row_major(result.layout.shape),
               [&](const Placed& c) { lower(place_factors(instr, epilogue, c, builder)); });
}

void lower_matmul(const ir::Instr& instr, const ops::MatMul& op, PlanBuilder& builder) {
  with_factors(instr, op.epilogue(), builder, [&](const Factors& factors) {
    ops::visit_wide_float(factors.a.dtype,
                          [&]<class T>() { lower_floats<T>(factors, instr.operand(1), builder); });
  });
}

}  // namespace plait::cpu
