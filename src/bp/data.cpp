// Tables of data: a row for each case, and a column for each variable.
#include "base/element.hpp"
#include "bp/factor_graph.hpp"
#include "formats/csv.hpp"

namespace plait::bp {
namespace {

/// What spreadsheets, R, pandas and Weka write for a missing value. A state of the same name comes first.
constexpr auto kMissingMarks =
    std::to_array<std::string_view>({"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "?"});

std::optional<double> number_in(std::string_view value) {
  const std::string lower = formats::to_lower(value);
  if (lower == "true" || lower == "false") return lower == "true" ? 1 : 0;
  return formats::parse_real(value);
}

void check_matrix(const Array& data) {
  if (!is_integer(data.dtype()) || data.shape().size() != 2)
    fail("data must be integers [rows, variables], not {} {}", data.dtype(), data.shape());
}

/// A name that differs from another only in case gives -1.
NameMap<std::string, std::int64_t> variables_by_lower_case(const FactorGraph& graph) {
  NameMap<std::string, std::int64_t> variables;
  for (std::int64_t variable = 0; variable < graph.variable_count(); ++variable) {
    const auto [known, is_new] = variables.insert(formats::to_lower(graph.variable_name(variable)), variable);
    if (!is_new) *known = -1;
  }
  return variables;
}

/// One column of a file.
class Column {
 public:
  Column(const FactorGraph& graph, std::int64_t variable) : graph_(&graph), variable_(variable) {
    for (std::int32_t state = 0; state < graph.state_count(variable); ++state)
      known_.insert(graph.state_name(variable, state), state);
    for (const std::string_view mark : kMissingMarks) known_.insert(mark, kMissing);
  }

  void read(std::string_view cell, std::span<std::int32_t> row) {
    const std::int32_t* state = known_.find(cell);
    if (state == nullptr)
      state = known_.insert(cell, static_cast<std::int32_t>(graph_->match_state(variable_, cell))).first;
    row[variable_] = *state;
  }

 private:
  const FactorGraph* graph_;
  std::int64_t variable_;
  NameMap<std::string, std::int32_t> known_;
};

}  // namespace

std::int64_t FactorGraph::match_state(std::int64_t variable, std::string_view value) const {
  const std::optional<double> number = number_in(value);
  const bool is_truth = number && !formats::parse_real(value);
  std::vector<std::int64_t> equal;
  bool has_numbers = false;
  for (std::int64_t state = 0; state < state_count(variable); ++state) {
    const std::string name = state_name(variable, state);
    if (name == value) return state;
    has_numbers |= formats::parse_real(name).has_value();
    if (number && (is_truth ? number_in(name) : formats::parse_real(name)) == number) equal.push_back(state);
  }
  if (equal.size() == 1) return equal[0];
  // A number is a position only if no name is a number, since a column would otherwise mix the two meanings.
  const double position = has_numbers ? -1 : formats::parse_real(value).value_or(-1);
  if (position >= 0 && position < static_cast<double>(state_count(variable)) &&
      position == std::trunc(position))
    return static_cast<std::int64_t>(position);
  fail_for_state(*this, variable, value);
}

std::vector<std::int32_t> checked_data(const FactorGraph& graph, const Array& data) {
  check_matrix(data);
  const std::int64_t variables = graph.variable_count();
  if (data.shape()[1] != variables)
    fail("data must have a column for each of {} variables, not {}", variables, data.shape()[1]);
  const FactorList& factors = Access::content(graph).factors;
  std::vector<std::int32_t> states(data.size());
  for (std::int64_t row = 0, i = 0; i < data.size(); ++row) {
    for (std::int32_t variable = 0; variable < variables; ++variable, ++i) {
      const auto state = load_as<std::int64_t>(data.dtype(), data.data(), i);
      if (state != kMissing && (state < 0 || state >= factors.states(variable)))
        with_context([&] { return fmt::format("row {}", row); },
                     [&] {
                       check_observation(graph, {variable, state});
                     });
      states[i] = static_cast<std::int32_t>(state);
    }
  }
  return states;
}

std::vector<Query> to_queries(const Array& data) {
  check_matrix(data);
  std::vector<Query> queries(data.shape()[0]);
  Evidence evidence;
  for (std::int64_t i = 0; Query & query : queries) {
    evidence.clear();
    for (std::int64_t variable = 0; variable < data.shape()[1]; ++variable) {
      if (const auto state = load_as<std::int64_t>(data.dtype(), data.data(), i++); state != kMissing)
        evidence.push_back({variable, state});
    }
    query.evidence = evidence;
  }
  return queries;
}

Array FactorGraph::read_data(const std::filesystem::path& file) const {
  const formats::TextFile text(file);
  formats::CsvReader reader(text);
  const formats::Scanner& scanner = reader.scanner();
  const auto in_row = [&](const auto& work) {
    with_context([&] { return fmt::format("{}: line {}", file.string(), scanner.line()); }, work);
  };
  std::vector<std::string_view> cells;
  if (!reader.read_row(cells))
    scanner.fail("the file is empty, and should begin with the names of variables");

  // pandas and R begin with a nameless column of row labels, and spreadsheets may end with empty ones.
  std::vector<std::optional<Column>> columns(cells.size());
  std::vector<bool> is_named(variable_count());
  const NameMap<std::string, std::int64_t> in_any_case = variables_by_lower_case(*this);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].empty()) continue;
    in_row([&] {
      const std::int64_t* alike = in_any_case.find(formats::to_lower(cells[i]));
      const std::int64_t variable =
          alike != nullptr && *alike >= 0 ? *alike : find_variable(std::string(cells[i]));
      if (is_named[variable]) fail("there are two columns for the variable {}", variable_name(variable));
      is_named[variable] = true;
      columns[i].emplace(*this, variable);
    });
  }

  std::vector<std::int32_t> states;
  std::int64_t rows = 0;
  for (; reader.read_row(cells); ++rows) {
    if (cells.size() != columns.size())
      scanner.fail("this row has {} cells, but the heading has {}", cells.size(), columns.size());
    states.resize(states.size() + variable_count(), kMissing);
    const std::span row = std::span(states).last(variable_count());
    in_row([&] {
      for (std::size_t i = 0; i < cells.size(); ++i) {
        if (std::optional<Column>& column = columns[i]) {
          column->read(cells[i], row);
        } else if (i > 0 && !cells[i].empty()) {
          fail("column {} has the value {}, but no name", i + 1, formats::quote(cells[i]));
        }
      }
    });
  }
  return Array::from({rows, variable_count()}, states);
}

std::string FactorGraph::to_csv(const Array& data) const {
  const std::vector<std::int32_t> states = checked_data(*this, data);
  const std::int64_t variables = variable_count();
  std::string text;
  const auto add = [&](std::int64_t variable, std::string_view cell) {
    text += cell;
    text += variable + 1 < variables ? ',' : '\n';
  };
  for (std::int64_t variable = 0; variable < variables; ++variable)
    add(variable, formats::csv_cell(variable_name(variable)));
  // Each state is quoted once, when it is first met.
  const FactorList& factors = Access::content(*this).factors;
  std::vector<std::string> cells(states.empty() ? 0 : factors.state_count());
  for (std::int64_t first = 0; first < std::ssize(states); first += variables) {
    const std::span row = std::span(states).subspan(first, variables);
    // A blank line would be skipped, and so would a last line of commas.
    const bool needs_mark = variables == 1 || (first + variables == std::ssize(states) &&
                                               std::ranges::count(row, kMissing) == variables);
    for (std::int32_t variable = 0; const std::int32_t state : row) {
      if (state == kMissing) {
        add(variable, needs_mark && variable + 1 == variables ? "\"\"" : "");
      } else {
        std::string& cell = cells[factors.first_state(variable) + state];
        if (cell.empty()) cell = formats::csv_cell(state_name(variable, state));
        add(variable, cell);
      }
      ++variable;
    }
  }
  return text;
}

}  // namespace plait::bp
