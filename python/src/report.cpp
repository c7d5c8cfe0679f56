// plait._core.report. Python's dataclasses arrive as tuples of their fields.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "convert.hpp"
#include "definitions.hpp"
#include "plait/html.hpp"

namespace plait::python {
namespace {

using StepFields = std::tuple<std::string, std::string, double, double, double, double, std::int64_t>;
using PeakFields = std::pair<double, double>;
using AttemptFields = std::tuple<sparse::Method, sparse::Precond, sparse::Status, std::int64_t, double,
                                 std::vector<double>, std::string>;

template <class Struct, class Fields>
Struct from_fields(const Fields& fields) {
  return std::apply([](const auto&... field) { return Struct{field...}; }, fields);
}

template <class Struct, class Fields>
std::vector<Struct> from_rows(const std::vector<Fields>& rows) {
  std::vector<Struct> structs(rows.size());
  std::ranges::transform(rows, structs.begin(), from_fields<Struct, Fields>);
  return structs;
}

/// The subjects are copies, since another thread may change a matrix or a graph once the GIL is released.
template <class... Subjects>
std::string page_of(const std::string& title, const Subjects... subjects) {
  return interruptibly([&] { return to_html(subjects..., {.title = title}); });
}

}  // namespace

void define_report(nb::module_ report) {
  using Title = const std::string&;
  using Steps = const std::vector<StepFields>&;
  report.def("measure_peaks", [](const Options& options) {
    const Peaks peaks = interruptibly([&] { return measure_peaks(options); });
    return PeakFields(peaks.flops_per_second, peaks.bytes_per_second);
  });
  report.def("to_table", [](Steps steps, const PeakFields& peaks) {
    return to_table(from_rows<StepProfile>(steps), from_fields<Peaks>(peaks));
  });
  report.def("to_chrome_trace", [](Steps steps) { return to_chrome_trace(from_rows<StepProfile>(steps)); });

  report.def("profile_page", [](Title title, Steps steps, const PeakFields& peaks) {
    return page_of(title, from_rows<StepProfile>(steps), from_fields<Peaks>(peaks));
  });
  report.def("network_page", [](Title title, const nn::Model& model, const nb::dict& inputs) {
    return page_of(title, model, borrow(inputs));
  });
  report.def("matrix_page", [](Title title, const sparse::Matrix& matrix) { return page_of(title, matrix); });
  report.def("solve_page", [](Title title, const sparse::Matrix& matrix, const AttemptFields& best,
                              const std::vector<AttemptFields>& attempts) {
    return page_of(
        title, matrix,
        sparse::Solution{from_fields<sparse::Attempt>(best), {}, from_rows<sparse::Attempt>(attempts)});
  });
  report.def("graph_page", [](Title title, const bp::FactorGraph& graph) { return page_of(title, graph); });
  report.def("inference_page", [](Title title, const bp::FactorGraph& graph, const bp::Result& result) {
    return page_of(title, graph, result);
  });
}

}  // namespace plait::python
