// What model counters read in a DIMACS file besides its clauses: the weights of literals, and projections.
#include <map>
#include <set>

#include "formats/factor_graphs/factor_graph_readers.hpp"

namespace plait::formats {
namespace {

class WeightReader {
 public:
  WeightReader(const TextFile& file, std::int32_t variables) : scanner_(file), variables_(variables) {}

  void read() {
    while (!scanner_.at_end() && !scanner_.rest().starts_with('%')) {
      const std::string first = next_word();
      if (first == "c") {
        read_comment();
      } else if (first == "p") {
        read_header();
      } else if (first == "w") {
        read_w_line();
      } else if (first == "vp") {
        read_projection();
      } else if (first.starts_with('w') || first.starts_with('v')) {
        scanner_.fail("expected a clause or a weight, but found {}", quote(first));
      }
      scanner_.rest_of_line();
    }
    if (wcnf_header_ && weights_.empty()) refuse_maxsat(*wcnf_header_);
    if (projection_ && std::ssize(shown_) < variables_) {
      projection_->fail(
          "the file asks for a projection onto {} of its {} variables, which is not supported; "
          "remove its lines \"c p show\", \"c ind\" and \"vp\" to count over all of them",
          shown_.size(), variables_);
    }
  }

  std::vector<std::array<double, 2>> logs() const {
    std::vector<std::array<double, 2>> logs;
    for (std::int64_t variable = 1; variable <= variables_ && !weights_.empty(); ++variable)
      logs.push_back({std::log(weight_of(-variable)), std::log(weight_of(variable))});
    return logs;
  }

 private:
  struct Weight {
    double value;
    Scanner place;  // for messages
  };

  /// The word is in lower case, and is empty at the end of the line.
  std::string next_word() { return scanner_.at_line_end() ? "" : to_lower(scanner_.word("a word")); }

  bool has_number_next() const {
    Scanner ahead = scanner_;
    return !ahead.at_line_end() && parse_real(ahead.word("a number"));
  }

  [[noreturn]] static void refuse_maxsat(const Scanner& header) {
    header.fail(
        "this is MaxSAT, whose weights are on clauses, which is not supported; "
        "for model counting, \"p wcnf\" takes two numbers, and lines \"w LITERAL WEIGHT 0\"");
  }

  /// MaxSAT and the model counting competition of 2020 both write "p wcnf". Only MaxSAT has a third number.
  void read_header() {
    if (next_word() != "wcnf") return;
    wcnf_header_ = scanner_;
    next_word();
    next_word();
    if (has_number_next()) refuse_maxsat(scanner_);
  }

  void read_comment() {
    std::string keyword = next_word();
    if (keyword == "p") keyword += " " + next_word();
    if (keyword == "p weight") {
      const std::int64_t literal = read_literal();
      set_weight(literal, read_weight());
    } else if (keyword == "weights" && has_number_next()) {  // miniC2D lists them all on one line
      for (std::int64_t variable = 1; variable <= variables_; ++variable) {
        for (const std::int64_t literal : {variable, -variable}) set_weight(literal, read_weight());
      }
    } else if (keyword == "p show" || (keyword == "ind" && has_number_next())) {
      read_projection();
    }
  }

  void read_projection() {
    if (!projection_) projection_ = scanner_;
    while (!scanner_.at_line_end()) shown_.insert(scanner_.integer("a variable", 0, variables_));
    shown_.erase(0);
  }

  /// The competition of 2020 ends the line with a 0, and Cachet does not.
  void read_w_line() {
    const std::int64_t literal = read_literal();
    const double weight = read_weight();
    const bool is_cachet = scanner_.at_line_end();
    is_cachet_ = is_cachet_ || is_cachet;
    if (is_cachet && weight == -1) {
      for (const std::int64_t either : {literal, -literal}) set_weight(either, 1);
    } else {
      set_weight(literal, weight);
    }
  }

  std::int64_t read_literal() {
    const std::int64_t literal = scanner_.integer("the literal of a weight", -variables_, variables_);
    if (literal == 0) scanner_.fail("a weight needs a literal, which 0 is not");
    return literal;
  }

  /// A number or a fraction, after which the line may have only more numbers.
  double read_weight() {
    const std::string word = next_word();
    const std::size_t slash = word.find('/');
    const std::optional<double> numerator = parse_real(word.substr(0, slash));
    const std::optional<double> denominator =
        slash != std::string::npos ? parse_real(word.substr(slash + 1)) : 1;
    if (!numerator || !denominator)
      scanner_.fail("expected a weight, such as 0.3 or 3/10, but found {}", quote(word));
    if (!scanner_.at_line_end() && !has_number_next())
      scanner_.fail("unexpected {} after a weight, which must be real", quote(next_word()));
    return *numerator / *denominator;
  }

  void set_weight(std::int64_t literal, double value) {
    if (!(value >= 0 && std::isfinite(value)))
      scanner_.fail("a weight must be finite and zero or more, not {}", value);
    if (weights_.try_emplace(literal, Weight{value, scanner_}).first->second.value != value)
      scanner_.fail("the literal {} has another weight already", literal);
  }

  /// A weight that is given for only one literal of a variable is a probability, except by the rules of 2020.
  double weight_of(std::int64_t literal) const {
    if (const auto own = weights_.find(literal); own != weights_.end()) return own->second.value;
    if (wcnf_header_ && !is_cachet_) return 1;
    const auto opposite = weights_.find(-literal);
    if (opposite == weights_.end()) return is_cachet_ ? 0.5 : 1;
    const auto& [value, place] = opposite->second;
    if (value > 1)
      place.fail("the weight {} is no probability, so the literal {} needs one too", value, literal);
    return 1 - value;
  }

  Scanner scanner_;
  std::int32_t variables_;
  std::map<std::int64_t, Weight> weights_;
  bool is_cachet_ = false;
  std::optional<Scanner> wcnf_header_;
  std::optional<Scanner> projection_;  // at its first line
  std::set<std::int64_t> shown_;
};

}  // namespace

std::vector<std::array<double, 2>> read_cnf_weights(const TextFile& file, std::int32_t variables) {
  WeightReader reader(file, variables);
  reader.read();
  return reader.logs();
}

}  // namespace plait::formats
