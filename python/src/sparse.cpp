#include "definitions.hpp"

namespace plait::python {

void define_sparse(nanobind::module_ /*sparse*/) {}

}  // namespace plait::python
