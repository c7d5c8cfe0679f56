#include "graph/lengths/extent.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"

// NOLINTBEGIN(misc-no-recursion): an Atom holds only earlier ones
namespace plait::graph {
namespace {

// Sums and products wrap round, as those of int64 tensors do.
std::int64_t wrapping_sum(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a + b); }
std::int64_t wrapping_product(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a * b); }

bool was_made_before(const Atom* a, const Atom* b) { return a->number < b->number; }

std::strong_ordering compare_factors(const Extent::Term& a, const Extent::Term& b) {
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
      [](const Atom* x, const Atom* y) { return x->number <=> y->number; });
}

Symbols& owner_of(const Extent& extent) { return *extent.terms().front().factors.front()->owner; }

std::int64_t value_of(const Atom& atom, std::span<const std::int64_t> symbols) {
  if (atom.kind == Atom::Kind::symbol) return symbols[atom.first.constant()];
  // The guards settle the least and the greatest of extents that have hints, so this is a quotient.
  return floor_div(atom.first.value(symbols), atom.second.constant());
}

void list_symbols(const Extent& extent, std::set<std::size_t>& symbols) {
  for (const Extent::Term& term : extent.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->kind == Atom::Kind::symbol) symbols.insert(atom->first.constant());
      list_symbols(atom->first, symbols);
    }
  }
}

/// Whether `extent` is the least or greatest of `other` and something else.
bool is_extreme_of(const Extent& extent, Atom::Kind kind, const Extent& other) {
  if (extent.is_fixed()) return false;
  const Atom& atom = *extent.terms().front().factors.front();
  return atom.kind == kind && extent == Extent(atom) && (atom.first == other || atom.second == other);
}

}  // namespace

// ---- Extent

Interval Extent::range() const {
  Interval sum{static_cast<double>(constant_), static_cast<double>(constant_)};
  for (const auto& [factors, coefficient] : terms_) {
    Interval term{static_cast<double>(coefficient), static_cast<double>(coefficient)};
    for (const Atom* atom : factors) {
      const auto [low, high] = atom->range;
      const auto ends = std::minmax({term.low * low, term.low * high, term.high * low, term.high * high});
      term = {ends.first, ends.second};
    }
    sum = {sum.low + term.low, sum.high + term.high};
  }
  return sum;
}

std::int64_t Extent::most() const {
  if (is_fixed()) return constant_;
  return static_cast<std::int64_t>(std::clamp<double>(range().high, 0, limits::kElements));
}

std::optional<std::int64_t> Extent::hint() const {
  const auto has_hint = [](const Term& term) { return std::ranges::all_of(term.factors, &Atom::has_hint); };
  if (!std::ranges::all_of(terms_, has_hint)) return std::nullopt;
  return is_fixed() ? constant_ : value(owner_of(*this).hints());
}

std::int64_t Extent::value(std::span<const std::int64_t> symbols) const {
  std::int64_t sum = constant_;
  for (const auto& [factors, coefficient] : terms_) {
    std::int64_t term = coefficient;
    for (const Atom* atom : factors) term = wrapping_product(term, value_of(*atom, symbols));
    sum = wrapping_sum(sum, term);
  }
  return sum;
}

void Extent::add(Term term) {
  if (term.factors.empty()) {
    constant_ = wrapping_sum(constant_, term.coefficient);
    return;
  }
  auto place = std::ranges::find_if(
      terms_, [&](const Term& other) { return std::is_gteq(compare_factors(other, term)); });
  if (place != terms_.end() && place->factors == term.factors) {
    place->coefficient = wrapping_sum(place->coefficient, term.coefficient);
  } else {
    place = terms_.insert(place, std::move(term));
  }
  if (place->coefficient == 0) terms_.erase(place);
}

Extent operator+(const Extent& a, const Extent& b) {
  Extent sum = a;
  sum.add({{}, b.constant_});
  for (const Extent::Term& term : b.terms_) sum.add(term);
  return sum;
}

Extent operator*(const Extent& a, const Extent& b) {
  // A few bytes of a model could otherwise square a polynomial again and again.
  constexpr std::size_t kMostTerms = 1024;
  constexpr std::size_t kMostFactors = 2 * limits::kRank;
  if (a.is_fixed() && b.is_fixed()) return wrapping_product(a.constant_, b.constant_);
  const auto all_terms = [](const Extent& extent) {
    std::vector<Extent::Term> terms = extent.terms_;
    terms.push_back({{}, extent.constant_});
    return terms;
  };
  Extent product;
  for (const Extent::Term& left : all_terms(a)) {
    for (const Extent::Term& right : all_terms(b)) {
      Extent::Term term{{}, wrapping_product(left.coefficient, right.coefficient)};
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), was_made_before);
      if (term.factors.size() > kMostFactors || product.terms_.size() > kMostTerms)
        fail("the arithmetic on lengths is too involved to follow");
      product.add(std::move(term));
    }
  }
  return product;
}

std::strong_ordering operator<=>(const Extent& a, const Extent& b) {
  if (a.constant_ != b.constant_) return a.constant_ <=> b.constant_;
  return std::lexicographical_compare_three_way(
      a.terms_.begin(), a.terms_.end(), b.terms_.begin(), b.terms_.end(),
      [](const Extent::Term& x, const Extent::Term& y) {
        return x.coefficient != y.coefficient ? x.coefficient <=> y.coefficient : compare_factors(x, y);
      });
}

Extent floor_quotient(const Extent& a, std::int64_t divisor) {
  Extent whole = floor_div(a.constant_, divisor);
  Extent rest = a.constant_ - whole.constant_ * divisor;
  for (const auto& [factors, coefficient] : a.terms_) {
    const bool divides = coefficient % divisor == 0;
    (divides ? whole : rest).add({factors, divides ? coefficient / divisor : coefficient});
  }
  if (rest.is_fixed()) return whole;
  const auto quotient = [&](double end) { return std::floor(end / static_cast<double>(divisor)); };
  const Interval range = rest.range();
  return whole + owner_of(rest).intern(Atom::Kind::quotient, rest, divisor,
                                       {quotient(range.low), quotient(range.high)});
}

std::optional<Extent> exact_quotient(const Extent& a, const Extent& b) {
  if (a == b && b != 0) return 1;
  if (b.terms_.size() + (b.constant_ != 0 ? 1 : 0) != 1) return std::nullopt;
  const Extent::Term divisor = b.is_fixed() ? Extent::Term{{}, b.constant_} : b.terms_[0];
  std::vector<Extent::Term> terms = a.terms_;
  if (a.constant_ != 0) terms.push_back({{}, a.constant_});
  Extent quotient;
  for (const auto& [factors, coefficient] : terms) {
    if (divisor.coefficient < 0 || coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(factors, divisor.factors, was_made_before))
      return std::nullopt;
    Extent::Term term{{}, coefficient / divisor.coefficient};
    std::ranges::set_difference(factors, divisor.factors, std::back_inserter(term.factors), was_made_before);
    quotient.add(std::move(term));
  }
  return quotient;
}

// ---- Symbols

Extent Symbols::add_symbol(std::int64_t hint, Interval range) {
  hints_.push_back(hint);
  return Extent(atoms_.emplace_back(
      Atom{this, atoms_.size(), Atom::Kind::symbol, range, true, std::ssize(hints_) - 1}));
}

Extent Symbols::add_data(std::int64_t capacity) {
  return Extent(atoms_.emplace_back(
      Atom{this, atoms_.size(), Atom::Kind::data, {0, static_cast<double>(capacity)}, false}));
}

Extent Symbols::intern(Atom::Kind kind, const Extent& first, const Extent& second, Interval range) {
  for (const Atom& atom : atoms_) {
    if (atom.kind == kind && atom.first == first && atom.second == second) return Extent(atom);
  }
  constexpr std::size_t kMostAtoms = 1
                                     << 13;  // which bounds the search above, and the depth of any recursion
  if (atoms_.size() > kMostAtoms) fail("the arithmetic on lengths is too involved to follow");
  const bool has_hint = first.hint() && second.hint();
  return Extent(atoms_.emplace_back(Atom{this, atoms_.size(), kind, range, has_hint, first, second}));
}

bool Symbols::admit(std::span<const std::int64_t> values) const {
  return std::ranges::all_of(guards_, [&](const Extent& guard) { return guard.value(values) >= 0; });
}

// ---- Questions

Extents to_extents(const Shape& shape) { return {shape.begin(), shape.end()}; }

Extent product(std::span<const Extent> extents) {
  return std::accumulate(extents.begin(), extents.end(), Extent(1), std::multiplies());
}

Extent least(const Extent& a, const Extent& b) {
  if (is_at_most(b, a) == true) return b;
  if (is_at_most(a, b) == true) return a;
  const Interval range{std::min(a.range().low, b.range().low), std::min(a.range().high, b.range().high)};
  return owner_of(a - b).intern(Atom::Kind::minimum, std::min(a, b), std::max(a, b), range);
}

Extent greatest(const Extent& a, const Extent& b) {
  if (is_at_most(a, b) == true) return b;
  if (is_at_most(b, a) == true) return a;
  const Interval range{std::max(a.range().low, b.range().low), std::max(a.range().high, b.range().high)};
  return owner_of(a - b).intern(Atom::Kind::maximum, std::min(a, b), std::max(a, b), range);
}

std::optional<bool> is_at_most(const Extent& a, const Extent& b) {
  if (a.is_fixed() && b.is_fixed()) return a.constant() <= b.constant();
  if (a.range().high <= b.range().low) return true;
  if (a.range().low > b.range().high) return false;
  const Extent gap = b - a;
  if (gap.range().low >= 0 || is_extreme_of(a, Atom::Kind::minimum, b) ||
      is_extreme_of(b, Atom::Kind::maximum, a))
    return true;
  if (gap.range().high < 0) return false;
  const std::optional<std::int64_t> hint = gap.hint();
  if (!hint) return std::nullopt;
  owner_of(gap).guard(*hint >= 0 ? gap : -1 - gap);
  return *hint >= 0;
}

std::optional<bool> are_equal(const Extent& a, const Extent& b) {
  if (a == b) return true;
  const std::optional<bool> below = is_at_most(a, b);
  const std::optional<bool> above = below == false ? true : is_at_most(b, a);
  if (below == false || above == false) return false;
  if (!below || !above) return std::nullopt;
  // A length that must be one number is better compiled as that number.
  if (a.is_fixed() || b.is_fixed()) give_up(a - b, "a length must equal a number");
  return true;
}

void give_up(const Extent& extent, std::string_view reason) {
  Symbols& symbols = owner_of(extent);
  if (!symbols.notes_setbacks) fail("{}, and the length is known only at run time", reason);
  if (!symbols.setback) symbols.setback = {std::string(reason), {}};
  if (extent.hint()) list_symbols(extent, symbols.setback->symbols);
}

bool expect_at_most(const Extent& a, const Extent& b) {
  const std::optional<bool> answer = is_at_most(a, b);
  if (!answer) give_up(a - b, "a length must be compared");
  return answer.value_or(true);
}

std::int64_t expect_fixed(const Extent& extent, std::string_view reason) {
  if (!extent.is_fixed()) give_up(extent, reason);
  return extent.hint().value_or(extent.most());
}

std::string to_string(const Extents& extents) {
  std::vector<std::string> texts;
  texts.reserve(extents.size());
  for (const Extent& extent : extents) texts.push_back(extent.hint() ? fmt::to_string(*extent.hint()) : "?");
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

}  // namespace plait::graph
// NOLINTEND(misc-no-recursion)
