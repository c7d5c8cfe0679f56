#include "nn/onnx/operators/einsum.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "nn/layers.hpp"

namespace plait::nn::onnx {
namespace {

/// A character for each axis. Those that "..." covers are numbered from the last, as 1, 2 and so on.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

template <class Test>
Labels those(Labels labels, const Test& test) {
  std::erase_if(labels, [&](char label) { return !test(label); });
  return labels;
}

/// The labels that `text` spells, where its "..." stands for `hidden` axes.
Labels expand_ellipsis(std::string text, std::int64_t hidden) {
  const std::size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text, is_letter))
    fail(R"(the equation may hold only letters, commas, "..." and "->")");
  for (char label = 1; dots != std::string::npos && label <= hidden; ++label) text.insert(dots, 1, label);
  return text;
}

struct Term {
  Tensor tensor;
  Labels labels;

  std::int64_t extent(char label) const {
    return has(labels, label) ? tensor.shape()[labels.find(label)] : 1;
  }

  Shape extents(const Labels& some) const {
    Shape shape;
    for (const char label : some) shape.push_back(extent(label));
    return shape;
  }

  /// `order` must name each axis once.
  Tensor in_order(const Labels& order) const {
    Axes axes;
    for (const char label : order) axes.push_back(static_cast<int>(labels.find(label)));
    return tensor.permute(axes);
  }

  /// Where a label repeats, keeps only the diagonal.
  void take_diagonals() {
    for (std::size_t first = 0; first < labels.size();) {
      const char label = labels[first];
      const std::size_t second = labels.find(label, first + 1);
      if (second == Labels::npos) {
        ++first;
        continue;
      }
      const std::int64_t n = tensor.shape()[first];
      if (tensor.shape()[second] != n)
        fail("the axes that {:?} labels in {} must have one extent", label, tensor.shape());
      const Tensor square =
          move_axis(move_axis(tensor, static_cast<int>(first), 0), static_cast<int>(second), 1);
      const Tensor line = square.reshape(splice(square.shape(), 0, 2, {n * n})).slice(0, 0, n * n, n + 1);
      tensor = move_axis(line, 0, static_cast<int>(first));
      labels.erase(second, 1);
    }
  }

  void sum_all_but(Program& program, const Labels& kept) {
    Axes axes;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (!has(kept, labels[axis])) axes.push_back(axis);
    }
    if (!axes.empty()) tensor = reduce(program, Reduction::sum, tensor, axes);
    labels = those(labels, [&](char label) { return has(kept, label); });
  }
};

/// The distinct labels, in order.
Labels distinct(Labels labels) {
  std::ranges::sort(labels);
  labels.erase(std::ranges::unique(labels).begin(), labels.end());
  return labels;
}

Term contract(Program& program, Term a, Term b, const Labels& kept) {
  a.sum_all_but(program, kept + b.labels);
  b.sum_all_but(program, kept + a.labels);
  const Labels batch = those(a.labels, [&](char label) { return has(b.labels, label) && has(kept, label); });
  const Labels depth = those(a.labels, [&](char label) { return !has(kept, label); });
  const Labels rows = those(a.labels, [&](char label) { return !has(b.labels, label); });
  const Labels columns = those(b.labels, [&](char label) { return !has(a.labels, label); });

  const Shape summed = broadcast_shapes(a.extents(depth), b.extents(depth));
  const auto matrices = [&](const Term& term, const Labels& own) {
    const Shape outer = term.extents(batch + own);
    const Shape sides = {element_count(term.extents(own)), element_count(summed)};
    return term.in_order(batch + own + depth)
        .broadcast_to(splice(summed, 0, 0, outer))
        .reshape(splice(sides, 0, 0, term.extents(batch)));
  };
  const Tensor left = matrices(a, rows);
  const Tensor right = matrices(b, columns).transpose();
  const Tensor product = depth.empty() ? mul(program, left, right) : matmul(program, left, right);
  const Shape sides = splice(b.extents(columns), 0, 0, a.extents(rows));
  return {product.reshape(splice(product.shape(), product.rank() - 2, product.rank(), sides)),
          batch + rows + columns};
}

}  // namespace

Tensor einsum(Program& program, std::string equation, const std::vector<Tensor>& operands) {
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  if (std::ranges::count(left, ',') + 1 != std::ssize(operands))
    fail("the equation {:?} does not suit {} inputs", equation, operands.size());

  std::vector<Term> terms;
  Labels all;
  std::int64_t most_hidden = 0;
  std::size_t begin = 0;
  for (const Tensor& operand : operands) {
    const std::string text = left.substr(begin, left.find(',', begin) - begin);
    begin += text.size() + 1;
    const std::int64_t hidden = operand.rank() - std::ranges::count_if(text, is_letter);
    Term& term = terms.emplace_back(Term{operand, expand_ellipsis(text, hidden)});
    if (std::ssize(term.labels) != operand.rank())
      fail("the term {:?} does not suit the shape {}", text, operand.shape());
    most_hidden = std::max(most_hidden, hidden);
    all += term.labels;
    term.take_diagonals();
  }

  const Labels unrepeated = those(
      distinct(all), [&](char label) { return is_letter(label) && std::ranges::count(all, label) == 1; });
  const Labels output = expand_ellipsis(
      arrow != std::string::npos ? equation.substr(arrow + 2) : "..." + unrepeated, most_hidden);
  if (std::ranges::any_of(
          output, [&](char label) { return !has(all, label) || std::ranges::count(output, label) > 1; }))
    fail("each label of the output of {:?} must occur once there, and in some input", equation);

  std::vector<Labels> needed_after(terms.size(), output);
  for (std::size_t i = terms.size() - 1; i > 0; --i)
    needed_after[i - 1] = distinct(needed_after[i] + terms[i].labels);
  Term result = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i)
    result = contract(program, result, terms[i], needed_after[i]);
  result.sum_all_but(program, output);
  return result.in_order(output);
}

}  // namespace plait::nn::onnx
