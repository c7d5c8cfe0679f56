// Strassen's method, planned as a flat list of products. Each multiplies a sum of blocks of A by a sum of
// blocks of B, and adds the result to some blocks of C. The sums are formed as the operands are packed, and
// the additions as a task's results are stored, so there are no temporaries beyond the packed copy of one
// block.
//
// Those sums give each result rounding errors from rows and columns other than its own. So a first step
// measures the operands, and unless their magnitudes are even, the classical product runs instead. A constant
// right-hand side is also left to the classical kernel, which packs it only once.
#include <limits>
#include <map>

#include "backends/cpu/matmul.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

/// Each level doubles the terms in a sum, and about triples the rounding error.
constexpr int kMostLevels = 2;
constexpr std::size_t kMostTerms = 1 << kMostLevels;

/// The largest magnitude in an operand may be this many times the mean in any row or column of a block.
/// Normal data comes to about 8, and to 16 after a ReLU.
constexpr int kMostSpread = 32;

/// A block of a matrix, by its corner, with a sign.
struct Part {
  std::int64_t row;
  std::int64_t column;
  int sign;
  /// For a block of C: whether no product reaches it before this one, or after.
  bool first = false;
  bool last = false;
};

struct Product {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::vector<Part> a;
  std::vector<Part> b;
  std::vector<Part> c;
  std::string method = "strassen";
};

/// Strassen's seven products, as the signs of the quadrants (11, 12, 21, 22) of A, B and C.
using Signs = std::array<int, 4>;
constexpr std::array<std::array<Signs, 3>, 7> kSeven = {{
    {{{1, 0, 0, 1}, {1, 0, 0, 1}, {1, 0, 0, 1}}},
    {{{0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 1, -1}}},
    {{{1, 0, 0, 0}, {0, 1, 0, -1}, {0, 1, 0, 1}}},
    {{{0, 0, 0, 1}, {-1, 0, 1, 0}, {1, 0, 1, 0}}},
    {{{1, 1, 0, 0}, {0, 0, 0, 1}, {-1, 1, 0, 0}}},
    {{{-1, 0, 1, 0}, {1, 1, 0, 0}, {0, 0, 0, 1}}},
    {{{0, 1, 0, -1}, {0, 0, 1, 1}, {1, 0, 0, 0}}},
}};

std::vector<Part> quadrants(const std::vector<Part>& parts, const Signs& signs, std::int64_t height,
                            std::int64_t width) {
  std::vector<Part> result;
  for (const Part& part : parts) {
    for (int i = 0; i < 4; ++i) {
      if (signs[i] != 0)
        result.push_back({part.row + i / 2 * height, part.column + i % 2 * width, part.sign * signs[i]});
    }
  }
  return result;
}

std::vector<Product> halve(const std::vector<Product>& products) {
  std::vector<Product> result;
  for (const Product& whole : products) {
    const std::int64_t m = whole.rows / 2;
    const std::int64_t n = whole.columns / 2;
    const std::int64_t k = whole.depth / 2;
    for (const auto& [a, b, c] : kSeven) {
      result.push_back(
          {m, n, k, quadrants(whole.a, a, m, k), quadrants(whole.b, b, k, n), quadrants(whole.c, c, m, n)});
    }
  }
  return result;
}

/// The largest core that halves evenly goes by Strassen's method, and the strips left over classically.
std::vector<Product> plan_products(std::int64_t rows, std::int64_t columns, std::int64_t depth, int levels) {
  const std::int64_t m = rows >> levels << levels;
  const std::int64_t n = columns >> levels << levels;
  const std::int64_t k = depth >> levels << levels;
  const auto at = [](std::int64_t row, std::int64_t column) { return std::vector<Part>{{row, column, 1}}; };

  std::vector<Product> products = {{m, n, k, at(0, 0), at(0, 0), at(0, 0)}};
  for (int level = 0; level < levels; ++level) products = halve(products);
  const std::int64_t height = m >> levels;
  const std::int64_t width = n >> levels;
  for (std::int64_t row = 0; k < depth && row < m; row += height) {
    for (std::int64_t column = 0; column < n; column += width) {
      products.push_back({height, width, depth - k, at(row, k), at(k, column), at(row, column)});
    }
  }
  if (n < columns) products.push_back({m, columns - n, depth, at(0, 0), at(0, n), at(0, n)});
  if (m < rows) products.push_back({rows - m, columns, depth, at(m, 0), at(0, 0), at(m, 0)});

  std::map<std::pair<std::int64_t, std::int64_t>, Part*> latest;
  for (Product& product : products) {
    for (Part& part : product.c) part.first = latest.insert_or_assign({part.row, part.column}, &part).second;
  }
  for (const auto& [corner, part] : latest) part->last = true;
  return products;
}

/// The blocks of `matrix` that `parts` name, as terms of a sum.
template <class T>
std::span<const Term<T>> to_terms(const std::vector<Part>& parts, Rows<const T> matrix,
                                  std::array<Term<T>, kMostTerms>& terms) {
  std::ranges::transform(parts, terms.begin(), [&](const Part& part) {
    return Term<T>{matrix.at(part.row, part.column), static_cast<T>(part.sign)};
  });
  return std::span(terms).first(parts.size());
}

template <class T>
runtime::Step packing_step(const Product& product, const Gemm<T>& gemm, const Matrices& b, std::int64_t item,
                           Address packed, const PlanBuilder& builder) {
  const std::int64_t tasks =
      gemm.packing_tasks(task_count(builder, static_cast<double>(gemm.packed_size()), product.depth));
  const auto run = [=](const Frame& frame, std::int64_t task) {
    const Block block = gemm.packing_task(tasks, task);
    const Rows<const T> corner = b.in<const T>(frame, item).from(block.rows.begin, block.columns.begin);
    std::array<Term<T>, kMostTerms> terms;
    gemm.kernels().sum_panels(to_terms(product.b, corner, terms), b.row_stride,
                              gemm.panels_at(frame.at<T>(packed), block), block.rows.size(),
                              block.columns.size());
    gemm.balance(frame.at<T>(packed), block);
  };
  return {.kernel = product.method + " pack", .tasks = tasks, .run = run, .share = 0};
}

template <class T>
runtime::Step product_step(const Product& product, const Gemm<T>& gemm, const Matrices& a, std::int64_t item,
                           Address packed, const Destination& to, double share) {
  const std::int64_t pitch = gemm.most_columns() + kAlignment / sizeof(T);
  const std::size_t pairing = gemm.slab_bytes() + gemm.most_rows() * pitch * sizeof(T);
  const auto run = [=](const Frame& frame, std::int64_t index) {
    const auto task = gemm.task(index);
    const Rows<T> slab_rows{frame.local<T>(), gemm.slab_pitch()};
    const Rows<T> block{slab_rows.at(gemm.most_rows()), pitch};
    const auto rows_of = [&](Range slab) {
      std::array<Term<T>, kMostTerms> terms;
      gemm.kernels().sum_rows(
          to_terms(product.a, a.in<const T>(frame, item).from(task.rows.begin, slab.begin), terms),
          a.row_stride, slab_rows, task.rows.size(), slab.size());
      return Rows<const T>{slab_rows.data, slab_rows.pitch};
    };
    gemm.run(task, rows_of, frame.at<const T>(packed), block, {}, frame.local() + pairing);

    for (const Part& part : product.c) {
      const std::int64_t row = part.row + task.rows.begin;
      const std::int64_t column = part.column + task.columns.begin;
      const Rows<T> into = to.c.in<T>(frame, item).from(row, column);
      gemm.kernels().finish({block.data, pitch}, static_cast<T>(part.sign),
                            to.finish_in<T>(frame, item).from(row, column).part(part.first, part.last, into),
                            into, task.rows.size(), task.columns.size());
    }
  };
  return {product.method, gemm.tasks(), run, pairing + gemm.pairing_bytes(), share};
}

double work_of(const Product& product) {
  return static_cast<double>(product.rows * product.columns) * static_cast<double>(product.depth);
}

/// Adds a step that measures each block of an item's operands. Returns whether Strassen's method suits them.
template <class T>
Condition check_range(const Matrices& a, const Matrices& b, std::int64_t item, int levels,
                      PlanBuilder& builder) {
  const std::int64_t blocks = std::int64_t{1} << 2 * levels;
  const Address spreads = builder.scratch(2 * blocks * sizeof(Spread<T>));
  const auto run = [=, measure = pick<T>(gemm_kernels()).measure](const Frame& frame, std::int64_t task) {
    const Matrices& operand = task < blocks ? a : b;
    const std::int64_t height = operand.rows >> levels;
    const std::int64_t width = operand.columns >> levels;
    const std::int64_t row = (task % blocks >> levels) * height;
    const std::int64_t column = task % (1 << levels) * width;
    frame.at<Spread<T>>(spreads)[task] =
        measure(operand.in<const T>(frame, item).from(row, column), frame.local<T>(), height, width);
  };
  builder.add({"check range", 2 * blocks, run, std::max(a.columns, b.columns) * sizeof(T), 0});

  return [=, depth = a.columns](const Frame& frame) {
    // No sum of blocks may overflow, nor any sum of their products.
    T bound = static_cast<T>(depth * kMostTerms);
    for (const std::int64_t first : {std::int64_t{0}, blocks}) {
      const std::span parts(frame.at<const Spread<T>>(spreads) + first, blocks);
      const T largest = std::ranges::max(parts, {}, &Spread<T>::largest).largest;
      if (largest > kMostSpread * std::ranges::min(parts, {}, &Spread<T>::least_mean).least_mean)
        return false;
      bound *= kMostTerms * largest;
    }
    return bound <= std::numeric_limits<T>::max();
  };
}

template <class T>
void lower(const Matrices& a, const Matrices& b, const Destination& to, int levels, PlanBuilder& builder) {
  const std::vector<Product> products = plan_products(a.rows, b.columns, a.columns, levels);
  double work = 0;
  for (const Product& product : products) work += work_of(product) * static_cast<double>(a.count());
  Product classical = plan_products(a.rows, b.columns, a.columns, 0).front();
  classical.method = "fallback matmul";

  const auto gemm_for = [&](const Product& product) {
    return Gemm<T>(builder.threads(), 1, product.rows, product.columns, product.depth,
                   packing_ahead(builder, dtype_of<T>(), product.rows, product.columns, product.depth));
  };
  std::int64_t most_packed = gemm_for(classical).packed_size();
  for (const Product& product : products)
    most_packed = std::max(most_packed, gemm_for(product).packed_size());
  const Address packed = builder.scratch(most_packed * sizeof(T));
  for (std::int64_t item = 0; item < a.count(); ++item) {
    const auto add = [&](const Product& product, double share, const Condition& condition) {
      const Gemm<T> gemm = gemm_for(product);
      add_product_step(builder, packing_step(product, gemm, b, item, packed, builder), condition);
      add_product_step(builder, product_step(product, gemm, a, item, packed, to, share), condition);
    };
    const Condition is_even = check_range<T>(a, b, item, levels, builder);
    for (const Product& product : products) add(product, work_of(product) / work, is_even);
    add(classical, 0, std::not_fn(is_even));
  }
}

}  // namespace

int strassen_depth(std::int64_t rows, std::int64_t columns, std::int64_t depth, Packing packing) {
  // A level saves an eighth of the multiply-adds, and pays by moving every element of the three matrices
  // about twice more. kCost puts the break-even of square products at n = 1500, as measured with AVX2.
  constexpr double kCost = 500;
  const auto m = static_cast<double>(rows);
  const auto n = static_cast<double>(columns);
  const auto k = static_cast<double>(depth);
  double saved = m * n * k * (packing == Packing::paired ? 0.75 : 1);
  double paid = kCost * (m * k + k * n + m * n);
  int levels = 0;
  // The next level works on 7/8 as much, and its sums have 3 times as many terms in all.
  while (levels < kMostLevels && saved > paid) {
    ++levels;
    saved *= 7.0 / 8;
    paid *= 3;
  }
  return levels;
}

void lower_strassen(const Matrices& a, const Matrices& b, const Destination& destination, int levels,
                    PlanBuilder& builder) {
  ops::visit_wide_float(a.tensor.dtype, [&]<class T>() { lower<T>(a, b, destination, levels, builder); });
}

}  // namespace plait::cpu
