// The Bayesian Interchange Format. Rows are matched to their parents' states by name.

#include <numeric>
#include <unordered_map>
#include <utility>

#include "factors/network.hpp"
#include "formats/factor_graphs/bif_states.hpp"
#include "formats/factor_graphs/factor_graph_readers.hpp"

namespace plait::formats {
namespace {

constexpr std::string_view kQuotingAdvice =
    "put quotes round any name that holds a comma, a semicolon, a brace or a #";

/// Words and punctuation. Commas, like spaces, only separate.
class Tokens {
 public:
  explicit Tokens(const TextFile& file) : scanner_(file) {}

  const Scanner& scanner() const { return scanner_; }

  bool at_end() {
    while (skip_separators().starts_with('#')) scanner_.rest_of_line();
    return scanner_.at_end();
  }

  /// Reads a word in lower case.
  std::string keyword(std::string_view what) { return to_lower(word(what)); }

  bool take(char mark) {
    const bool is_next = !at_end() && scanner_.rest().starts_with(mark);
    if (is_next) scanner_.skip(1);
    return is_next;
  }

  void expect(char mark) {
    if (!take(mark)) refuse(fmt::format("\"{}\"", mark));
  }

  /// A word ends at white space, at a comma or at one of `stops`, or else is in quotes.
  std::string_view word(std::string_view what, std::string_view stops = kMarks) {
    at_end();
    return word_here(what, stops);
  }

  /// A word that will be shown to the user.
  std::string_view name(std::string_view what) { return in_utf8(word(what)); }

  /// Reads the words of a list of states, and the brace that closes it. Names may hold braces in pairs.
  std::vector<std::string_view> state_words() {
    std::vector<std::string_view> words;
    for (std::int64_t depth = 0;;) {
      const std::string_view rest = skip_to_state('}');
      if (rest.starts_with('"')) {
        words.push_back(in_utf8(quoted()));
        continue;
      }
      std::size_t size = 0;
      for (; size < rest.size() && !ends_word(rest[size], depth == 0 ? "};" : ";"); ++size) {
        if (rest[size] == '{') ++depth;
        if (rest[size] == '}') --depth;
      }
      if (size == 0) break;
      scanner_.skip(size);
      words.push_back(in_utf8(rest.substr(0, size)));
    }
    if (!take('}')) scanner_.fail("this list of states is not closed by a brace; {}", kQuotingAdvice);
    return words;
  }

  /// Reads from a row's label one of `states`, or else the next word.
  std::string_view state_among(const StateNames& states) {
    const std::string_view known = states.at_start_of(skip_to_state(')'));
    scanner_.skip(known.size());
    return known.empty() ? word_here("a parent's state", ");") : known;
  }

  /// Free text, up to a semicolon or the end of the line. Quotes may hide either.
  void skip_text() {
    while (true) {
      scanner_.skip(std::min(scanner_.rest().find_first_of("\";\r\n"), scanner_.rest().size()));
      if (!scanner_.rest().starts_with('"')) break;
      quoted();
    }
    take(';');
  }

 private:
  static constexpr std::string_view kMarks = "(){}[];|";

  static bool ends_word(char c, std::string_view stops) {
    return static_cast<unsigned char>(c) <= ' ' || c == ',' || stops.find(c) != std::string_view::npos;
  }

  /// Skips white space, commas and the comments of C++, and returns the text that is left.
  std::string_view skip_separators() {
    while (!scanner_.at_end()) {
      const std::string_view rest = scanner_.rest();
      if (rest.starts_with(',')) {
        scanner_.skip(1);
      } else if (rest.starts_with("//")) {
        scanner_.rest_of_line();
      } else if (rest.starts_with("/*")) {
        if (rest.find("*/", 2) == std::string_view::npos) scanner_.fail("this comment never ends");
        scanner_.skip(rest.find("*/", 2) + 2);
      } else {
        break;
      }
    }
    return scanner_.rest();
  }

  /// Among states, a # begins a comment unless a digit follows, or it would hide the `closer` of the list.
  std::string_view skip_to_state(char closer) {
    for (;; scanner_.rest_of_line()) {
      const std::string_view rest = skip_separators();
      if (!rest.starts_with('#') || rest.substr(1, 1).find_first_of("0123456789") == 0) return rest;
      if (rest.size() > left_at_closer_) return rest;
      const std::size_t end = rest.find_first_of(std::string{closer, '\r', '\n'});
      if (end == std::string_view::npos || rest[end] != closer) continue;
      left_at_closer_ = rest.size() - end;
      return rest;
    }
  }

  std::string_view word_here(std::string_view what, std::string_view stops) {
    const std::string_view rest = scanner_.rest();
    if (rest.starts_with('"')) return quoted();
    const auto* end = std::ranges::find_if(rest, [&](char c) { return ends_word(c, stops); });
    if (end == rest.begin()) refuse(what);
    scanner_.skip(end - rest.begin());
    return {rest.begin(), end};
  }

  std::string_view in_utf8(std::string_view name) const {
    if (!is_utf8(name))
      scanner_.fail("the name {} is not UTF-8; save the file in that encoding", quote(name));
    return name;
  }

  /// Whether a semicolon has nothing after it on its line but braces and comments.
  static bool ends_statement(std::string_view text) {
    for (std::size_t at = 0; (at = text.find(';', at)) != std::string_view::npos;) {
      at = std::min(text.find_first_not_of(" \t}", at + 1), text.size());
      for (const std::string_view end : {"\r", "\n", "//", "/*"})
        if (text.substr(at).starts_with(end)) return true;
    }
    return false;
  }

  /// Two stray quotes must not hide the statements between them.
  std::string_view quoted() {
    const std::string_view rest = scanner_.rest();
    const std::size_t close = rest.find('"', 1);
    const std::string_view text = rest.substr(1, close - 1);
    if (close == std::string_view::npos || ends_statement(text))
      scanner_.fail("a quote is not closed by the end of its statement");
    scanner_.skip(close + 1);
    return text;
  }

  [[noreturn]] void refuse(std::string_view what) {
    const std::string_view found = scanner_.word(what);
    scanner_.fail("expected {}, but found {}", what, quote(found));
  }

  Scanner scanner_;
  /// How much text is left at the last closer that was looked for, so that a long line is searched once.
  std::size_t left_at_closer_ = std::string_view::npos;
};

/// A conditional table as it is read: a row for each joint state of the parents, the last changing fastest.
struct Conditional {
  std::int32_t child;
  std::vector<std::int32_t> parents;
  std::int64_t states = 0;

  std::int64_t row_count = 1;
  std::unordered_map<std::int64_t, std::vector<double>> rows{};
  std::optional<std::vector<double>> default_row{};

  std::vector<std::int32_t> scope() const {
    std::vector<std::int32_t> all = parents;
    all.push_back(child);
    return all;
  }

  const std::vector<double>& row_at(std::int64_t row) const {
    const auto given = rows.find(row);
    return given != rows.end() ? given->second : default_row.value();
  }
};

class BifReader {
 public:
  explicit BifReader(const TextFile& file) : file_(&file), tokens_(file) {}

  FactorGraphFile read() {
    while (!tokens_.at_end()) {
      const std::string keyword = tokens_.keyword("network, variable or probability");
      if (keyword == "network") {
        while (!tokens_.take('{')) tokens_.word("\"{\"", "{");
        while (!tokens_.take('}')) skip_property(tokens_.keyword("property"));
      } else if (keyword == "variable") {
        read_variable();
      } else if (keyword == "probability") {
        read_probability();
      } else {
        scanner().fail("expected network, variable or probability, but found {}", quote(keyword));
      }
      tokens_.take(';');
    }
    if (const auto bare = std::ranges::find(has_table_, false); bare != has_table_.end())
      scanner().fail("the file ends with no probability for {}",
                     quote(graph_.variables[bare - has_table_.begin()]));
    add_tables();
    const Network network =
        as_network(graph_.factors, [&](std::int32_t variable) { return quote(graph_.variables[variable]); });
    if (!network.flaw.empty()) scanner().fail("{}, but a Bayesian network can have no cycle", network.flaw);
    return std::move(graph_);
  }

 private:
  const Scanner& scanner() const { return tokens_.scanner(); }

  void skip_property(std::string_view keyword) {
    if (keyword != "property") scanner().fail("unexpected {} in this block", quote(keyword));
    tokens_.skip_text();
  }

  void read_variable() {
    const std::string_view name = tokens_.name("a variable's name");
    if (!graph_.named.insert(name, graph_.factors.variable_count()).second)
      scanner().fail("the variable {} is declared twice", quote(name));
    std::vector<std::string> states;
    StateNames& positions = state_names_.emplace_back();
    tokens_.expect('{');
    while (!tokens_.take('}')) {
      if (const std::string keyword = tokens_.keyword("type or property");
          keyword != "type" || !states.empty()) {
        skip_property(keyword);
        continue;
      }
      if (tokens_.keyword("discrete") != "discrete") scanner().fail("only discrete variables are supported");
      tokens_.expect('[');
      const std::string_view declared = tokens_.word("a number of states");
      tokens_.expect(']');
      tokens_.expect('{');
      const std::vector<std::string_view> names =
          join_state_names(tokens_.state_words(), parse_integer(declared).value_or(0));
      if (parse_integer(declared) != std::ssize(names)) {
        scanner().fail("{} is declared with {} states, but {} are named; correct the count, or {}",
                       quote(name), quote(declared), names.size(), kQuotingAdvice);
      }
      for (const std::string_view state : names) {
        if (!positions.add(state)) scanner().fail("the state {} is declared twice", quote(state));
        states.emplace_back(state);
      }
      tokens_.take(';');
    }
    at_line(scanner(), [&] { graph_.factors.add_variables(1, std::ssize(states)); });
    graph_.variables.emplace_back(name);
    graph_.states.push_back(std::move(states));
    has_table_.push_back(false);
  }

  std::int32_t read_variable_name() {
    const std::string_view name = tokens_.word("a variable");
    const std::int32_t* variable = graph_.named.find(name);
    if (variable == nullptr) scanner().fail("the variable {} has not been declared", quote(name));
    return *variable;
  }

  std::vector<double> read_numbers(std::int64_t count) {
    std::vector<double> numbers;
    while (!tokens_.take(';')) {
      const std::string_view word = tokens_.word("a probability, or \";\"");
      const std::optional<double> number = parse_real(word);
      if (!number) scanner().fail("expected a probability, but found {}", quote(word));
      log_of_potential(scanner(), numbers.emplace_back(*number));
    }
    if (std::ssize(numbers) == count) return numbers;
    const bool are_whole = std::ranges::all_of(numbers, [](double x) { return x == std::trunc(x); });
    scanner().fail("expected {} probabilities, but found {}{}", count, numbers.size(),
                   std::ssize(numbers) > count && are_whole ? "; decimals take a point, not a comma" : "");
  }

  /// The parents' states in a row, such as "(yes, low)".
  std::string label_of(const Conditional& table, std::int64_t row) const {
    std::vector<std::string> states;
    for (std::int64_t stride = table.row_count; const std::int32_t parent : table.parents) {
      stride /= graph_.factors.states(parent);
      states.push_back(graph_.states[parent][row / stride % graph_.factors.states(parent)]);
    }
    return fmt::format("({})", fmt::join(states, ", "));
  }

  /// Undoes rounding, which would otherwise act as evidence about the parents. No `row` means the default.
  void normalize(const Conditional& table, std::optional<std::int64_t> row,
                 std::vector<double>& numbers) const {
    const double sum = std::reduce(numbers.begin(), numbers.end());
    if (std::abs(sum - 1) > kRowSumTolerance) {
      scanner().fail("the probabilities of {}{} sum to {:.6g}, not 1", quote(graph_.variables[table.child]),
                     row && !table.parents.empty() ? " given " + label_of(table, *row) : "", sum);
    }
    for (double& probability : numbers) probability /= sum;
  }

  void read_row(Conditional& table) {
    std::int64_t row = 0;
    for (const std::int32_t parent : table.parents) {
      const std::string_view state = tokens_.state_among(state_names_[parent]);
      const std::int32_t* found = state_names_[parent].find(state);
      if (found == nullptr)
        scanner().fail("{} has no state {}", quote(graph_.variables[parent]), quote(state));
      row = row * graph_.factors.states(parent) + *found;
    }
    tokens_.expect(')');
    const auto [added, is_new] = table.rows.emplace(row, read_numbers(table.states));
    if (!is_new) scanner().fail("this row has been given already");
    normalize(table, row, added->second);
  }

  void read_probability() {
    tokens_.expect('(');
    const std::int32_t child = read_variable_name();
    if (has_table_[child]) scanner().fail("{} has a probability already", quote(graph_.variables[child]));
    has_table_[child] = true;
    Conditional table{child, {}, graph_.factors.states(child)};
    for (tokens_.take('|'); !tokens_.take(')');) table.parents.push_back(read_variable_name());
    const std::int64_t size =
        at_line(scanner(), [&] { return graph_.factors.check_scope(FactorKind::table, table.scope()); });
    table.row_count = size / table.states;

    for (tokens_.expect('{'); !tokens_.take('}');) {
      if (tokens_.take('(')) {
        read_row(table);
      } else if (const std::string keyword = tokens_.keyword("a row or a table"); keyword == "default") {
        normalize(table, std::nullopt, table.default_row.emplace(read_numbers(table.states)));
      } else if (keyword == "table") {
        // The table lists the variables as the heading does, so the child changes slowest.
        const std::vector<double> numbers = read_numbers(size);
        if (!table.rows.empty()) scanner().fail("a table cannot follow rows or another table");
        for (std::int64_t i = 0; i < size; ++i) table.rows[i % table.row_count].push_back(numbers[i]);
        for (std::int64_t row = 0; row < table.row_count; ++row) normalize(table, row, table.rows[row]);
      } else {
        skip_property(keyword);
      }
    }
    check_unlisted(scanner(), *file_, 0, entry_count_ += size);
    check_rows(table);
    // A default row can stand for very many, so such a table waits until the whole file is within the limit.
    tables_.push_back(std::move(table));
    if (entry_count_ <= std::ssize(file_->text())) add_tables();
  }

  void check_rows(const Conditional& table) const {
    if (table.default_row || std::ssize(table.rows) == table.row_count) return;
    std::int64_t row = 0;
    while (table.rows.contains(row)) ++row;
    scanner().fail("the probability of {} is missing the row {}; give every row, or a default",
                   quote(graph_.variables[table.child]), label_of(table, row));
  }

  void add_tables() {
    for (const Conditional& table : std::exchange(tables_, {})) {
      const std::vector<std::int32_t> scope = table.scope();
      at_line(scanner(),
              [&] { graph_.factors.check_room(std::ssize(scope), 2 * table.row_count * table.states); });
      std::vector<double> logs;
      for (std::int64_t row = 0; row < table.row_count; ++row) {
        for (const double probability : table.row_at(row)) logs.push_back(std::log(probability));
      }
      at_line(scanner(), [&] { graph_.factors.add_factor(FactorKind::table, scope, logs); });
    }
  }

  const TextFile* file_;
  Tokens tokens_;
  FactorGraphFile graph_;
  std::vector<StateNames> state_names_;
  std::vector<Conditional> tables_;
  std::int64_t entry_count_ = 0;
  std::vector<bool> has_table_;
};

}  // namespace

FactorGraphFile read_bif(const TextFile& file) { return BifReader(file).read(); }

}  // namespace plait::formats
