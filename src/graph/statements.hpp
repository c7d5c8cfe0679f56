// What a Program holds. Statements are immutable, and shared between the Programs that contain them.
#pragma once

#include <variant>

#include "graph/state.hpp"

namespace plait::graph {

struct Statements {
  std::vector<std::shared_ptr<const Statement>> list;
  /// How deeply loops and branches are nested within them.
  int depth = 0;
};

using Body = std::shared_ptr<const Statements>;

struct Compute {
  Source* result;
};

/// The views have one shape.
struct Assign {
  View from;
  View into;
  std::string label;
};

struct Execute {
  const Vertices* vertices;
};

struct Transfer {
  ir::Stream::Kind kind;
  std::string stream;
  View view;
};

struct Repeat {
  std::int64_t count;
  Body body;
};

struct While {
  Body condition;
  View predicate;
  bool stop_when;
  Body body;
};

struct Switch {
  View selector;
  std::vector<std::int64_t> cases;
  std::vector<Body> bodies;  ///< One for each case, and one for the rest.
};

struct Statement {
  std::variant<Compute, Assign, Execute, Transfer, Repeat, While, Switch> what;
  int depth = 0;
};

template <class What>
std::shared_ptr<const Statement> make_statement(What what, int depth = 0) {
  return std::make_shared<const Statement>(Statement{std::move(what), depth});
}

}  // namespace plait::graph
