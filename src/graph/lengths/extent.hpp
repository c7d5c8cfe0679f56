// Arithmetic on extents that are known only at run time.
//
// A symbol is a length of the caller's inputs. A program is built for one value of it, its hint, and serves
// every other for which the guards hold: each question that the ranges could not settle was answered for the
// hint, and left a guard. A length that the data decide has no hint, so such questions have no answer.
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "plait/array.hpp"

namespace plait::graph {

struct Atom;
class Symbols;

/// In doubles, so that it cannot overflow.
struct Interval {
  double low;
  double high;
};

/// A polynomial in Atoms, with integer coefficients. Comparisons are of its form, and never guess.
class Extent {
 public:
  struct Term {
    std::vector<const Atom*> factors;  ///< In the order in which they were made.
    std::int64_t coefficient;
  };

  Extent(std::int64_t number = 0) : constant_(number) {}  // NOLINT(google-explicit-constructor)
  explicit Extent(const Atom& atom) : constant_(0), terms_{{{&atom}, 1}} {}

  bool is_fixed() const { return terms_.empty(); }
  std::int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }

  Interval range() const;
  /// The top of the range, as a capacity.
  std::int64_t most() const;
  /// Empty if it depends on the data.
  std::optional<std::int64_t> hint() const;
  /// It must have a hint. Allocates nothing.
  std::int64_t value(std::span<const std::int64_t> symbols) const;

  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }
  friend std::strong_ordering operator<=>(const Extent& a, const Extent& b);
  friend bool operator==(const Extent& a, const Extent& b) { return std::is_eq(a <=> b); }

  /// `divisor` is positive.
  friend Extent floor_quotient(const Extent& a, std::int64_t divisor);
  /// Empty unless the division is sure to leave nothing.
  friend std::optional<Extent> exact_quotient(const Extent& a, const Extent& b);

 private:
  void add(Term term);

  std::int64_t constant_;
  std::vector<Term> terms_;  // sorted by their factors, and none is zero
};

using Extents = std::vector<Extent>;

struct Atom {
  enum class Kind : std::uint8_t { symbol, data, quotient, minimum, maximum };

  Symbols* owner;
  std::size_t number;
  Kind kind;
  Interval range;
  bool has_hint;
  Extent first{};  ///< For a symbol, its position in the list of values.
  Extent second{};
};

/// Why a program cannot follow some length.
struct Setback {
  std::string reason;
  /// The symbols that would remove it if they were numbers. It is empty if the data decide that length.
  std::set<std::size_t> symbols;
};

/// The Atoms of one Graph, and what has been assumed about them.
class Symbols {
 public:
  bool empty() const { return atoms_.empty(); }
  const std::deque<Atom>& atoms() const { return atoms_; }

  Extent add_symbol(std::int64_t hint, Interval range);
  Extent add_data(std::int64_t capacity);
  /// A function of two Extents, which is made only once.
  Extent intern(Atom::Kind kind, const Extent& first, const Extent& second, Interval range);

  std::span<const std::int64_t> hints() const { return hints_; }
  void guard(const Extent& not_negative) { guards_.insert(not_negative); }
  /// Whether all the guards hold. Allocates nothing.
  bool admit(std::span<const std::int64_t> values) const;

  /// An importer has other ways to go, so for it a Setback is only noted, and the graph that follows is
  /// meaningless. For anyone else it is an error.
  bool notes_setbacks = false;
  std::optional<Setback> setback;

 private:
  std::deque<Atom> atoms_;
  std::vector<std::int64_t> hints_;
  std::set<Extent> guards_;
};

Extents to_extents(const Shape& shape);
Extent product(std::span<const Extent> extents);
Extent least(const Extent& a, const Extent& b);
Extent greatest(const Extent& a, const Extent& b);

// These are empty if the data decide.
std::optional<bool> is_at_most(const Extent& a, const Extent& b);
std::optional<bool> are_equal(const Extent& a, const Extent& b);

/// Raises a Setback about an extent that is not fixed.
void give_up(const Extent& extent, std::string_view reason);
/// Whether a <= b. If the data decide, it gives up, and says yes.
bool expect_at_most(const Extent& a, const Extent& b);
/// The number, or else it gives up and returns a likely one.
std::int64_t expect_fixed(const Extent& extent, std::string_view reason);

/// Such as "[1, 37, ?]", with the hints.
std::string to_string(const Extents& extents);

}  // namespace plait::graph
