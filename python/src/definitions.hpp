// The parts of plait._core, a file for each. python/plait/_core gives their types.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

void define_lock(nanobind::module_& core);
void define_dlpack(nanobind::module_& core);
void define_options(nanobind::module_& core);
void define_graph(nanobind::module_& core);
void define_program(nanobind::module_& core);
void define_engine(nanobind::module_& core);
void define_network(nanobind::module_& core);
void define_jit(nanobind::module_ jit);
void define_sparse(nanobind::module_ sparse);
void define_bp(nanobind::module_ bp);
void define_decoder(nanobind::module_ bp);
void define_factor_graph(nanobind::module_& module);
void define_cluster(nanobind::module_ module);
void define_report(nanobind::module_ report);

}  // namespace plait::python
