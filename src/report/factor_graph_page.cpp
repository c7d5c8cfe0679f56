#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/fail.hpp"
#include "bp/factor_graph.hpp"
#include "bp/result.hpp"
#include "report/chart.hpp"
#include "report/figures.hpp"
#include "report/pages.hpp"
#include "report/text.hpp"

namespace plait::report {
namespace {

/// A graph with more variables and factors than this is a tangle, and is drawn only as a matrix.
constexpr std::int64_t kMostNodes = 300;
constexpr std::int64_t kMostNamed = 80;

using Links = std::vector<std::pair<int, int>>;
using Distances = std::vector<std::vector<double>>;

/// The lengths of the shortest paths, by Floyd and Warshall. Nodes with no path between them get a finite
/// distance, so that the drawing keeps its components near each other.
Distances distances_in(int nodes, const Links& links) {
  Distances apart(nodes, std::vector(nodes, HUGE_VAL));
  for (const auto& [a, b] : links) apart[a][b] = apart[b][a] = 1;
  double furthest = 1;
  for (int via = 0; via < nodes; ++via) {
    apart[via][via] = 0;
    for (std::vector<double>& from : apart) {
      for (int to = 0; to < nodes; ++to) from[to] = std::min(from[to], from[via] + apart[via][to]);
    }
  }
  for (const std::vector<double>& from : apart) {
    for (const double distance : from) furthest = std::max(furthest, distance < HUGE_VAL ? distance : 0);
  }
  for (std::vector<double>& from : apart) std::ranges::replace(from, HUGE_VAL, furthest / 2 + 1);
  return apart;
}

/// Places whose distances are close to those in the graph, within the unit square. Each pair in turn is moved
/// towards its distance, by ever smaller steps.
std::vector<html::Point> lay_out_nodes(int nodes, const Links& links) {
  const Distances apart = distances_in(nodes, links);
  std::vector<html::Point> places(nodes);
  std::vector<std::pair<int, int>> pairs;
  for (int a = 0; a < nodes; ++a) {
    places[a] = {std::cos(a), std::sin(a)};
    for (int b = 0; b < a; ++b) pairs.emplace_back(a, b);
  }
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): the page must repeat
  constexpr int kPasses = 60;
  for (int pass = 0; pass < kPasses; ++pass) {
    const double rate = 400 * std::pow(0.86, pass);
    std::ranges::shuffle(pairs, random);
    for (const auto& [a, b] : pairs) {
      const html::Point gap{places[a].x - places[b].x, places[a].y - places[b].y};
      const double length = std::max(std::hypot(gap.x, gap.y), 1e-9);
      const double pull = std::min(rate / (apart[a][b] * apart[a][b]), 1.0) * (1 - apart[a][b] / length) / 2;
      places[a] = {places[a].x - pull * gap.x, places[a].y - pull * gap.y};
      places[b] = {places[b].x + pull * gap.x, places[b].y + pull * gap.y};
    }
  }
  for (const auto axis : {&html::Point::x, &html::Point::y}) {
    const auto [low, high] = std::ranges::minmax(places, {}, axis);
    for (html::Point& place : places)
      place.*axis = high.*axis > low.*axis ? (place.*axis - low.*axis) / (high.*axis - low.*axis) : 0.5;
  }
  return places;
}

/// The variables come first among the nodes, and then the factors that join any.
html::Figure draw_nodes(const bp::FactorGraph& graph, int nodes, const Links& links) {
  const double width = 2 * html::Chart::kWidth;
  const double height = std::min(160 + 12.0 * nodes, 620.0);
  const double breadth = std::min(width - 160, 2 * height);
  std::vector<html::Point> places = lay_out_nodes(nodes, links);
  for (html::Point& place : places) place = {80 + breadth * place.x, 26 + (height - 40) * place.y};

  html::Drawing drawing(width, height);
  for (const auto& [a, b] : links) drawing.line({places[a], places[b]}, {html::Ink::grey, 0.6}, 1);
  for (int node = nodes - 1; node >= 0; --node) {
    const auto [x, y] = places[node];
    if (node >= graph.variable_count()) {
      drawing.boxes({{{x - 3, y - 3}, {x + 3, y + 3}}}, {html::Ink::orange});
      continue;
    }
    const std::string name = graph.variable_name(node);
    drawing.dot({x, y}, 5.5,
                {html::Ink::blue, 1, fmt::format("{}: {} states", name, graph.state_count(node))});
    if (graph.variable_count() <= kMostNamed)
      drawing.text({x, y - 14}, html::shortened(name, 20), {html::Ink::text}, html::Anchor::middle);
  }
  return {"Variables (dots), and the factors that join them (squares)", drawing};
}

void add_structure(html::Page& page, const bp::FactorGraph& graph, const html::Facts& given) {
  page.heading("Factor graph");
  page.facts(with_given(describe_graph(graph, bp::exact_cost(graph)), given));
  const FactorList& factors = *bp::Access::factors(graph);
  Pattern pattern(factors.factor_count(), factors.variable_count());
  std::vector<std::int64_t> degrees(factors.variable_count());
  std::vector<std::int64_t> arities;
  Links links;
  int nodes = factors.variable_count();
  factors.for_each_factor([&](std::int32_t number, const Factor& factor) {
    arities.push_back(std::ssize(factor.scope));
    const bool is_drawn = factor.scope.size() > 1 && nodes <= kMostNodes;
    for (const std::int32_t variable : factor.scope) {
      pattern.add(number, variable);
      ++degrees[variable];
      if (is_drawn) links.emplace_back(variable, nodes);
    }
    nodes += is_drawn ? 1 : 0;
  });
  page.figures({nodes > 0 && nodes <= kMostNodes
                    ? draw_nodes(graph, nodes, links)
                    : pattern.draw("Factors (down) and their variables (across)")});
  page.figures({draw_histogram("Factors on each variable", "variables", "factors", degrees),
                draw_histogram("Variables in each factor", "factors", "variables", arities)});
}

void add_variables(html::Page& page, const bp::FactorGraph& graph, const bp::Result& result,
                   std::span<const std::int64_t> variables) {
  std::vector<html::Row> rows;
  for (const std::int64_t variable : variables) {
    if (rows.size() > html::Page::kMostRows) break;
    const std::string name = graph.variable_name(variable);
    if (result.assignment) rows.push_back({{name}, {assigned_state(graph, result, variable)}});
    for (std::int64_t state = 0; result.marginals && state < graph.state_count(variable); ++state) {
      const double probability = marginal_of(graph, result, variable)[state];
      rows.push_back({{state == 0 ? name : ""},
                      {graph.state_name(variable, state)},
                      {fmt::format("{:.6f}", probability), probability}});
    }
  }
  page.heading(result.marginals ? "Marginals" : "Assignment");
  std::vector<std::string> names = {"variable", "state"};
  if (result.marginals) names.emplace_back("probability");
  page.table("<<>", names, rows);
}

void add_inference(html::Page& page, const bp::FactorGraph& graph, const bp::Result& result,
                   const PageOptions& options) {
  const bool has_answer = result.status != bp::Status::contradiction;
  html::Facts facts =
      with_given({{"status", describe_status(result, options.method, options.seconds)}}, options.facts);
  if (has_answer && result.log10_z) facts.emplace_back("log10 Z", fmt::format("{:.9g}", *result.log10_z));
  if (has_answer && result.log10_score)
    facts.emplace_back("log10 score", fmt::format("{:.9g}", *result.log10_score));
  if (has_answer && result.log10_bound && result.status != bp::Status::exact)
    facts.emplace_back("log10 bound", fmt::format("{:.9g}", *result.log10_bound));
  page.heading("Inference");
  page.facts(facts);
  if (!options.changes.empty()) {
    const bool is_trws = options.method == bp::Method::trws;
    page.figures({draw_convergence(is_trws ? "gap to the bound" : "largest change in a marginal",
                                   {{is_trws ? "TRW-S" : "belief propagation", options.changes, 1}},
                                   options.tolerance)});
  } else if (result.status == bp::Status::done) {
    page.paragraph("With a fixed number of iterations no change is measured, so there is no curve.");
  }
  if (!has_answer || result.log10_z) return;
  std::vector<std::int64_t> all(graph.variable_count());
  std::iota(all.begin(), all.end(), 0);
  add_variables(page, graph, result, options.variables.value_or(all));
}

}  // namespace
}  // namespace plait::report

std::string plait::to_html(const bp::FactorGraph& graph, const PageOptions& options) {
  html::Page page = report::new_page(options, "Factor graph");
  report::add_structure(page, graph, options.facts);
  return page.text();
}

std::string plait::to_html(const bp::FactorGraph& graph, const bp::Result& result,
                           const PageOptions& options) {
  html::Page page = report::new_page(options, "Inference");
  report::add_inference(page, graph, bp::checked_result(graph, result), options);
  report::add_structure(page, graph, {});
  return page.text();
}
