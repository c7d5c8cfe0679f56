#include "definitions.hpp"

namespace plait::python {

void define_bp(nanobind::module_ /*bp*/) {}

}  // namespace plait::python
