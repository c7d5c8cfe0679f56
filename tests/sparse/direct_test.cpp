// The factors themselves, with no refinement to hide their faults.
#include <random>

#include "sparse/direct/multifrontal.hpp"
#include "sparse/matrix/matrix.hpp"
#include "support/allocations.hpp"
#include "support/programs.hpp"

namespace plait::sparse {
namespace {

using Complex = std::complex<double>;

struct Kind {
  Symmetry symmetry;
  bool is_complex;
  double diagonal;
};

/// Random values on a square grid, and on a clique that makes one large front.
class RandomSystem {
 public:
  RandomSystem(int side, int clique, Kind kind) : size_(side * side), kind_(kind) {
    const auto couple = [&](int i, int j) {
      const Complex value = random();
      add(i, j, value);
      if (kind.symmetry == Symmetry::none) return add(j, i, random());
      add(j, i, kind.symmetry == Symmetry::hermitian ? std::conj(value) : value);
    };
    for (int i = 0; i < size_; ++i) {
      add(i, i, kind.diagonal);
      if (i % side > 0) couple(i, i - 1);
      if (i >= side) couple(i, i - side);
      for (int j = 0; i < clique && j < i; ++j) couple(i, j);
    }
  }

  std::unique_ptr<Multifrontal> factorize(DType precision, int threads) {
    const auto count = std::ssize(values_);
    const Array values = kind_.is_complex ? Array::borrow(DType::float64, {count, 2}, values_.data())
                                          : Array::from({count}, as_numbers(values_));
    const ScaledMatrix a(Matrix(Triplets{size_, size_, borrowed(rows_), borrowed(columns_), values}));
    const Csr csr = a.matrix.to_csr();
    coefficients.emplace(a, csr.values);
    const Workers workers(threads);
    const auto tree =
        std::make_shared<AssemblyTree>(Analysis(csr, *coefficients, Staging::several, workers), workers);
    EXPECT_EQ(tree->symmetry, kind_.symmetry);
    std::unique_ptr<Multifrontal> factors = Multifrontal::make(tree, precision, kind_.is_complex, workers, 0);
    EXPECT_TRUE(factors->factorize(*coefficients));
    return factors;
  }

  /// The largest residual of some random right-hand sides, for the largest element of their solutions.
  double backward_error(const Multifrontal& factors, int width, bool is_transposed) {
    std::vector<Complex> rest(size_ * width);
    std::ranges::generate(rest, [&] { return random(); });
    const std::vector<double> b = as_numbers(rest);
    std::vector<double> x(b.size());
    factors.solve(b.data(), x.data(), width, is_transposed);
    const auto x_at = [&](int at) { return kind_.is_complex ? Complex(x[2 * at], x[2 * at + 1]) : x[at]; };
    for (std::size_t entry = 0; entry < values_.size(); ++entry) {
      const int row = (is_transposed ? columns_ : rows_)[entry];
      const int column = (is_transposed ? rows_ : columns_)[entry];
      for (int k = 0; k < width; ++k) rest[row * width + k] -= values_[entry] * x_at(column * width + k);
    }
    double largest = 0;
    for (const Complex each : rest) largest = std::abs(each) < largest ? largest : std::abs(each);
    return largest / std::ranges::max(x);
  }

  std::optional<Coefficients> coefficients;

 private:
  Complex random() { return {uniform_(generator_), kind_.is_complex ? uniform_(generator_) : 0}; }

  void add(int row, int column, Complex value) {
    rows_.push_back(row);
    columns_.push_back(column);
    values_.push_back(value);
  }

  std::vector<double> as_numbers(const std::vector<Complex>& values) const {
    std::vector<double> numbers;
    for (const Complex each : values) {
      numbers.push_back(each.real());
      if (kind_.is_complex) numbers.push_back(each.imag());
    }
    return numbers;
  }

  int size_;
  Kind kind_;
  std::mt19937 generator_{1};  // NOLINT(bugprone-random-generator-seed): the test must repeat
  std::uniform_real_distribution<double> uniform_{-1, 1};
  std::vector<int> rows_;
  std::vector<int> columns_;
  std::vector<Complex> values_;
};

TEST(Multifrontal, IsBackwardStableInEachArithmeticAndInstructionSet) {
  using enum Symmetry;
  for (const Kind kind : {Kind{symmetric, false, 0}, Kind{none, false, 0}, Kind{symmetric, true, 0},
                          Kind{hermitian, true, 0}, Kind{none, true, 0},
                          // Small fronts find all their pivots on these diagonals, or only the first few.
                          Kind{symmetric, false, 9}, Kind{none, false, 9}, Kind{symmetric, false, 0.5},
                          Kind{none, false, 0.5}}) {
    RandomSystem system(16, 70, kind);
    test::for_each_instruction_set([&] {
      for (const DType precision : {DType::float32, DType::float64}) {
        const std::unique_ptr<Multifrontal> factors = system.factorize(precision, 2);
        for (const int width : {1, 5}) {
          // A threshold of 0.01 allows growth, and the rows have 70 entries.
          EXPECT_LT(system.backward_error(*factors, width, false), 1e4 * epsilon_of(precision));
          EXPECT_LT(system.backward_error(*factors, width, true), 1e4 * epsilon_of(precision));
        }
      }
    });
  }
}

TEST(Multifrontal, AllocatesNothingForNewValues) {
  for (const Symmetry symmetry : {Symmetry::symmetric, Symmetry::none}) {
    RandomSystem system(50, 140, {symmetry, false, 200});
    const std::unique_ptr<Multifrontal> factors = system.factorize(DType::float64, 1);
    EXPECT_EQ(test::count_allocations([&] { factors->factorize(*system.coefficients); }), 0);
    EXPECT_LT(system.backward_error(*factors, 1, false), 1e-12);
  }
}

}  // namespace
}  // namespace plait::sparse
