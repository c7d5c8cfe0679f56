#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "formats/array_file.hpp"
#include "nn/inputs/picture.hpp"
#include "nn/network.hpp"

namespace plait::nn {
namespace {

/// Refuses to change any value, except by rounding float64, which NumPy makes by default, to float32.
Array convert_to(DType dtype, const Array& array) {
  const bool may_round = array.dtype() == DType::float64 && dtype == DType::float32;
  Array result = Array::uninitialized(dtype, array.shape());
  visit_dtype(dtype, [&]<class To>() {
    const std::span converted(static_cast<To*>(result.mutable_data()), result.size());
    for (std::int64_t i = 0; i < array.size(); ++i) {
      const auto before = load_as<long double>(array.dtype(), array.data(), i);  // holds every 64-bit integer
      converted[i] = convert<To>(before);
      const auto after = convert<long double>(converted[i]);
      if (after == before || (std::isnan(after) && std::isnan(before))) continue;
      if (may_round && std::isfinite(after)) continue;
      fail("it takes {}, but the file holds {}, and element {} ({}) would change; save the array as {}",
           dtype, array.dtype(), i, static_cast<double>(before), dtype);
    }
  });
  return result;
}

}  // namespace

InputFile Model::read_input(const std::string& name, const std::filesystem::path& file,
                            const PictureOptions& picture) const {
  const Port& port = find_input(inputs(), name);
  if (file.empty()) fail("the input '{}' is given an empty path", name);
  const std::variant<Array, formats::Picture> content = formats::read_array_file(file);
  const auto where = [&] { return fmt::format("{}: the input '{}'", file.string(), name); };
  return with_context(where, [&]() -> InputFile {
    const auto* array = std::get_if<Array>(&content);
    if (array == nullptr)
      return fit_picture(std::get<formats::Picture>(content), port, picture, options().max_memory);
    if (array->dtype() == port.dtype) return {*array};
    return {convert_to(port.dtype, *array), false, fmt::format("converted from {}", array->dtype())};
  });
}

}  // namespace plait::nn
