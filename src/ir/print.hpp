#pragma once

#include <string>
#include <string_view>

#include "plait/experimental/ir.hpp"

namespace plait::ir {

std::string_view to_string(Bag::Kind kind);

/// Such as "%12".
std::string name_of(const Bag& bag);

/// The Bag, the shape, and the layout unless it is row-major.
std::string to_string(const Object& object);

/// Empty unless the Transfer is in a Module that has its stream.
std::string name_of_stream(const Transfer& transfer);

}  // namespace plait::ir
