#include "plait/program.hpp"

#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "graph/front_end.hpp"
#include "graph/runs.hpp"
#include "graph/statements.hpp"

namespace plait {
namespace graph {

std::shared_ptr<const Statements> Access::statements(const Program& program) {
  return program.statements_ != nullptr ? program.statements_ : std::make_shared<Statements>();
}

void Access::append(Program& program, const std::shared_ptr<State>& state,
                    std::shared_ptr<const Statement> statement) {
  if (program.graph_ == nullptr) program.graph_ = state;
  if (state != nullptr && program.graph_ != state)
    fail("the Program already works on the tensors of another Graph");
  if (program.statements_.use_count() != 1)
    program.statements_ = std::make_shared<Statements>(*statements(program));
  program.statements_->depth = std::max(program.statements_->depth, statement->depth);
  program.statements_->list.push_back(std::move(statement));
}

}  // namespace graph

namespace {

using graph::Access;
using Kind = ir::Stream::Kind;

/// Gathers the bodies of one loop or branch, which must all belong to one graph.
class Control {
 public:
  explicit Control(std::shared_ptr<graph::State> state = nullptr) : state_(std::move(state)) {}

  graph::Body body(const Program& program) {
    const std::shared_ptr<graph::State>& state = Access::state(program);
    if (state_ == nullptr) state_ = state;
    if (state != nullptr && state != state_)
      fail("the Programs and tensors of a loop or branch belong to different Graphs");
    graph::Body statements = Access::statements(program);
    depth_ = std::max(depth_, statements->depth + 1);
    if (depth_ > limits::kControlDepth)
      fail("loops and branches are nested past the limit of {}", limits::kControlDepth);
    return statements;
  }

  template <class What>
  void append_to(Program& program, What what) const {
    Access::append(program, state_, graph::make_statement(std::move(what), depth_));
  }

 private:
  std::shared_ptr<graph::State> state_;
  int depth_ = 0;
};

/// Appends whatever it takes to have `predicate` as a bool.
graph::View truth_of(Program& program, const Tensor& predicate) {
  if (predicate.size() != 1) fail("a predicate must have one element, not the shape {}", predicate.shape());
  return Access::view(graph::as_type(program, predicate, DType::boolean));
}

void append_while(Program& program, Program condition, const Tensor& predicate, bool stop_when,
                  const Program& body) {
  const graph::View truth = truth_of(condition, predicate);
  Control loop(Access::state(predicate));
  graph::While statement{loop.body(condition), truth, stop_when, loop.body(body)};
  loop.append_to(program, std::move(statement));
}

void append_transfer(Program& program, Kind kind, const std::string& stream, const Tensor& tensor) {
  Access::append(program, Access::state(tensor),
                 graph::make_statement(
                     graph::Transfer{kind, stream, graph::fixed_view_in(Access::state(tensor), tensor)}));
}

}  // namespace

void append(Program& program, const Program& more) {
  const graph::Body statements = Access::statements(more);  // held, in case `more` is `program`
  for (const auto& statement : statements->list) Access::append(program, Access::state(more), statement);
}

void copy(Program& program, const Tensor& from, const Tensor& into) {
  const graph::View& target = graph::fixed_view_in(Access::state(from), into);
  graph::fixed_view_in(Access::state(from), from);
  if (from.dtype() != into.dtype() || from.size() != into.size()) {
    fail("copy needs tensors of one type and size, not {} {} and {} {}", from.dtype(), from.shape(),
         into.dtype(), into.shape());
  }
  with_context([] { return "copy"; }, [&] { graph::check_writable(target); });
  graph::Assign assign{Access::view(from.reshape(into.shape())), target, Access::state(from)->label};
  Access::append(program, Access::state(from), graph::make_statement(std::move(assign)));
}

void execute(Program& program, const ComputeSet& set) {
  const std::shared_ptr<graph::State>& state = Access::state(set);
  Access::append(program, state, graph::make_statement(graph::Execute{&Access::vertices(set)}));
}

void repeat(Program& program, std::int64_t count, const Program& body) {
  if (count < 0) fail("cannot repeat {} times", count);
  Control loop;
  graph::Repeat statement{count, loop.body(body)};
  loop.append_to(program, std::move(statement));
}

void repeat_while(Program& program, const Program& condition, const Tensor& predicate, const Program& body) {
  append_while(program, condition, predicate, false, body);
}

void repeat_until(Program& program, const Program& condition, const Tensor& predicate, const Program& body) {
  append_while(program, condition, predicate, true, body);
}

void if_else(Program& program, const Tensor& predicate, const Program& if_true, const Program& if_false) {
  Control branch(Access::state(predicate));
  std::vector<graph::Body> bodies = {branch.body(if_true), branch.body(if_false)};
  branch.append_to(program, graph::Switch{truth_of(program, predicate), {1}, std::move(bodies)});
}

void switch_on(Program& program, const Tensor& selector, const std::map<std::int64_t, Program>& cases,
               const Program& otherwise) {
  if (selector.size() != 1 || is_float(selector.dtype())) {
    fail("a selector must be one integer, not {} {}", selector.dtype(), selector.shape());
  }
  Control branch(Access::state(selector));
  graph::Switch statement{Access::view(selector), {}, {}};
  for (const auto& [value, body] : cases) {
    statement.cases.push_back(value);
    statement.bodies.push_back(branch.body(body));
  }
  statement.bodies.push_back(branch.body(otherwise));
  branch.append_to(program, std::move(statement));
}

void receive(Program& program, const std::string& stream, const Tensor& into) {
  with_context([&] { return fmt::format("the stream {:?}", stream); },
               [&] { graph::check_writable(Access::view(into)); });
  append_transfer(program, Kind::receive, stream, into);
}

void send(Program& program, const Tensor& from, const std::string& stream) {
  append_transfer(program, Kind::send, stream, from);
}

void print(Program& program, const std::string& title, const Tensor& tensor) {
  append_transfer(program, Kind::print, title, tensor);
}

}  // namespace plait
