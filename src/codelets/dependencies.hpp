// The files that decide what the compiler makes. Among them are the places where it looks and finds nothing,
// since a new file there would be used instead.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "codelets/compiler.hpp"

namespace plait::codelets {

enum class Stamp : std::uint8_t { quick, content };

/// A stamp for each file, by path.
using Dependencies = std::map<std::string, Stamp>;

/// Returns the dependencies of `preprocessed`, which `compiler` has made of `code`. Returns nothing if they
/// cannot be known without running the preprocessor, as when a macro names a header.
std::optional<Dependencies> header_dependencies(const Code& code, const Compiler& compiler,
                                                std::string_view preprocessed);

}  // namespace plait::codelets
