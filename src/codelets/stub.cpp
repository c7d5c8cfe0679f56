#include "codelets/stub.hpp"

#include <fmt/format.h>

#include "codelets/line_markers.hpp"
#include "codelets/type_name.hpp"

namespace plait::codelets {
namespace {

constexpr std::string_view kInstanceNamespace = "plait_instances";

/// An alias is declared where the class was named, so that its template arguments mean the same.
std::string declare_alias(const ClassName& name, const std::string& alias) {
  std::string code;
  for (const std::string& outer : name.namespaces) code += fmt::format("namespace {} {{ ", outer);
  code += fmt::format("using {} = struct {};", alias, name.spelling);
  return code + std::string(name.namespaces.size(), '}') + '\n';
}

std::string declare_probe(const std::string& member) {
  return fmt::format(
      "struct plait_member_{0} {{ static constexpr const char* kName = \"{0}\"; "
      "template <class PlaitVertex> static auto in() -> decltype(&PlaitVertex::{0}) {{ "
      "return &PlaitVertex::{0}; }} }};\n",
      member);
}

}  // namespace

std::string write_stub(const std::vector<ClassName>& classes, const Outline& outline) {
  // The marker makes this a system header, which the user's warning flags leave alone.
  std::string code = fmt::format("\n# 1 \"{}\" 3\n", kStubFile);
  code += fmt::format("namespace {} {{ using ::plait::half; }}\n", kInstanceNamespace);
  std::set<std::string> probed;
  std::string offers;
  for (const ClassName& name : classes) {
    const std::string alias = fmt::format("plait_class_{}", &name - classes.data());
    code += declare_alias(name, alias);
    offers += "  ::plait::stub::offer<::" + ClassName{name.namespaces, alias}.qualified();
    for (const std::string& member : outline.possible_members(name)) {
      if (probed.insert(member).second) code += declare_probe(member);
      offers += ", plait_member_" + member;
    }
    offers += fmt::format(">(\"{}\", take, context);\n", canonical_name(name.qualified()).value_or(""));
  }
  code += fmt::format("extern \"C\" void {}() {{}}\n", kEmptyConstructor);
  code += "extern \"C\" [[gnu::visibility(\"default\")]]\n";
  return code + "void plait_classes(::plait::abi::Take take, void* context) {\n" + offers + "}\n";
}

ClassName instance_name(const std::string& name) { return {{std::string(kInstanceNamespace)}, "::" + name}; }

}  // namespace plait::codelets
