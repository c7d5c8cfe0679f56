// NVRTC is given the user's code as the host's compiler preprocessed it, so that both see the same macros and
// files. Stand-ins take the place of the system's headers.
#include "backends/gpu/codegen/vertex_source.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <sstream>

#include "backends/gpu/codegen/source.hpp"
#include "base/element.hpp"
#include "base/fail.hpp"
#include "codelets/embedded.hpp"
#include "codelets/line_markers.hpp"
#include "codelets/tokens.hpp"

namespace plait::gpu {
namespace {

/// Returns those of the host compiler's flags that NVRTC needs. Any other flag must be known not to change
/// what the code means.
std::vector<std::string> nvrtc_options(const std::vector<std::string>& flags) {
  std::string standard = "20";
  bool fuses = false;
  for (const std::string& flag : flags) {
    const auto starts = [&](std::initializer_list<std::string_view> prefixes) {
      return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return flag.starts_with(prefix); });
    };
    if (starts({"-std="})) {
      standard = flag.ends_with("17") ? "17" : "20";
    } else if (starts({"-ffp-contract="})) {
      fuses = !flag.ends_with("off");
    } else if (starts({"-f", "@"}) &&
               !starts({"-ffast-math", "-funroll", "-ftree-", "-fno-tree-", "-fopenmp-simd",
                        "-fno-omit-frame-pointer", "-fdiagnostics", "-fno-math-errno"})) {
      fail("NVRTC has no flag like {}", flag);
    }
  }
  return {"--std=c++" + standard, fuses ? "--fmad=true" : "--fmad=false"};
}

/// Whether a member that is not a field starts with an address in this process.
bool holds_host_pointer(const VertexClass& type) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  for (std::size_t offset = 0; offset + sizeof(void*) <= type.size; offset += sizeof(void*)) {
    if (std::ranges::count(type.fields, offset, &VertexField::offset) > 0) continue;
    const auto word = load<std::uintptr_t>(type.prototype.data() + offset);
    unsigned char is_resident = 0;
    if (word >= page && mincore(std::bit_cast<void*>(word / page * page), 1, &is_resident) == 0) return true;
  }
  return false;
}

bool includes(const VertexSource& source, std::string_view folder, std::string_view name) {
  return std::ranges::any_of(source.headers, [&](const std::string& header) {
    return header.find(folder) != std::string::npos && header.ends_with(name);
  });
}

/// Returns one of Plait's embedded headers, without the lines that include others.
std::string carried_header(std::string_view name) {
  const auto headers = codelets::embedded_headers();
  std::istringstream lines(std::string(std::ranges::find(headers, name, &EmbeddedFile::name)->text));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("#include") && !line.starts_with("#pragma once")) text += line + '\n';
  }
  return text;
}

std::string standard_library(const VertexSource& source) {
  // C++'s own <math.h> and <stdlib.h> make all the overloads global.
  const bool math_is_global = includes(source, "/c++/", "/math.h");
  std::string text = kernel_text("standard.cuh");
  const auto add = [&](std::string_view macro, std::string_view names) {
    for (const std::string_view name : codelets::tokenize(names)) {
      if (!macro.empty()) text += fmt::format("{}({})\n", macro, name);
      text += fmt::format("#define {0} plait_{0}\n", name);
      if (math_is_global) text += fmt::format("using std::{};\n", name);
    }
  };
  add("", "isnan isinf isfinite");
  add("PLAIT_UNARY",
      "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lgamma log "
      "log10 log1p log2 nearbyint rint round sin sinh sqrt tan tanh tgamma trunc");
  add("PLAIT_BINARY", "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder");
  add("PLAIT_TERNARY", "fma");
  if (math_is_global || includes(source, "/c++/", "/stdlib.h")) text += "using std::abs;\n";
  return text;
}

/// The string literals from `token` up to the next brace, joined.
std::string text_of_literals(const std::string_view* token) {
  std::string text;
  for (; *token != "}"; ++token) {
    if (*token == "#") {
      token += 3;  // #line 12 "file"
    } else if (token->starts_with('"')) {
      text += codelets::unescape(token->substr(1, token->size() - 2));
    }
  }
  return text;
}

/// A GPU has no exceptions, so each `assert` is made to record a fault of its own instead.
std::string translate_code(std::string_view code, std::vector<std::string>& reasons) {
  constexpr std::array<std::string_view, 7> kThrow = {
      "throw", "::", "plait", "::", "stub", "::", "FailedAssertion"};
  const std::vector<std::string_view> tokens = codelets::tokenize(code);
  const auto is_long_double = [](std::string_view a, std::string_view b) {
    return std::min(a, b) == "double" && std::max(a, b) == "long";
  };
  if (std::ranges::adjacent_find(tokens, is_long_double) != tokens.end()) fail("a GPU has no long double");

  std::string text;
  const char* copied = code.data();
  for (std::span rest = tokens;;) {
    const auto found = std::ranges::search(rest, kThrow);
    if (found.empty()) return text.append(copied, code.data() + code.size());
    text.append(copied, found.front().data() - copied);
    text += fmt::format("(void)::plait::stub::FailedAssertion<{}>", Control::kFirstOwn + reasons.size());
    copied = found.back().data() + found.back().size();
    rest = {found.end(), rest.end()};
    reasons.push_back(text_of_literals(rest.data()));
  }
}

/// The objects are made on the host, so NVRTC must agree with the host's compiler about them.
std::string layout_checks(const VertexClass& type) {
  constexpr std::string_view kCheck = "static_assert({}, \"the host lays this class out differently\");\n";
  std::string text =
      fmt::format(kCheck, fmt::format("sizeof(V) == {} && alignof(V) == {} && (char(-1) < 0) == {}",
                                      type.size, type.alignment, std::is_signed_v<char>));
  for (const VertexField& field : type.fields) {
    const bool is_plain = field.role == VertexField::Role::own && field.form == VertexField::Form::scalar;
    text += fmt::format(
        kCheck, fmt::format("__INTADDR__(&((V*)0)->{0}) == {1} && sizeof(((V*)0)->{0}) == {2}", field.name,
                            field.offset, is_plain ? size_of(field.dtype) : sizeof(FieldSpan)));
  }
  return text;
}

}  // namespace

CudaCodelet::CudaCodelet(const VertexClass& type) {
  if (!type.source) fail("it was compiled ahead of time");
  const VertexSource& original = *type.source;
  if (original.is_checked) fail("it is in checked mode");
  if (!type.variable.empty()) fail("its source has the variable {}, which is not const", type.variable);
  if (holds_host_pointer(type)) fail("it holds a pointer to the host's memory");
  options = nvrtc_options(original.flags);

  source = standard_library(original) + carried_header("plait/vertex.hpp") + kernel_text("codelet.cuh");
  for (const std::string_view name : {"poplar/HalfFloat.hpp", "poplar/Vertex.hpp"}) {
    if (includes(original, codelets::kEmbeddedFolder, name)) source += carried_header(name);
  }
  source += translate_code(original.code, reasons);
  source += fmt::format(R"(
#line 1 "{}"
namespace plait_instances {{
using ::plait::half;
using V = struct ::{};
{}}}
extern "C" __global__ __launch_bounds__({}) void {}(plait::stub::Control* control, char* arena, long long step,
                                                    long long offset, long long count) {{
  plait::stub::run<plait_instances::V, {}, {}>(control, arena + offset, step, count);
}}
)",
                        codelets::kStubFile, type.name, layout_checks(type), kGroupSize, kKernel,
                        type.workers, Control::kFirstOwn);
}

}  // namespace plait::gpu
