// Reading what the compiler and the linker have said.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace plait::codelets {

/// Throws the messages, less those about Plait's own code: as a MachineError if the machine is at fault, and
/// otherwise as an InputError.
[[noreturn]] void fail_to_compile(std::string_view messages);

/// The mangled names of the default constructors that the linker misses, of classes with these stems.
std::set<std::string> undefined_constructors(std::string_view messages, const std::set<std::string>& stems);

}  // namespace plait::codelets
