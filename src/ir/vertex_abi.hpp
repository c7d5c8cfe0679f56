// What compiled codelets and the engine that runs them agree on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "plait/dtype.hpp"

namespace plait {

/// What a vertex holds for every field but a plain scalar.
struct FieldSpan {
  void* data;
  std::size_t size;
};

struct VertexField {
  enum class Role : std::uint8_t {
    input,
    output,
    in_out,
    own,  ///< Belongs to the vertex, and is connected to no tensor: `float x` or `Vector<float> xs`.
  };
  enum class Form : std::uint8_t {
    scalar,   ///< A FieldSpan of one element; or, for `own`, the value itself.
    vector,   ///< A FieldSpan of elements.
    scalars,  ///< `Vector<Input<T>>`: a FieldSpan of FieldSpans, each of one element.
    vectors,  ///< `Vector<Input<Vector<T>>>` or a VectorList: a FieldSpan of FieldSpans.
  };

  std::string name;
  std::size_t offset;
  DType dtype;
  Role role;
  Form form;
};

/// Why a vertex stopped its compute set.
struct VertexFailure {
  std::int64_t vertex;  ///< Its position among those passed to `run`.
  char reason[248];     ///< Such as "compute() returned false". Ends in a zero.
};

/// What a GPU's compiler needs to build a source's classes again.
struct VertexSource {
  /// The user's own code, preprocessed, with `#line` directives.
  std::string code;
  /// The system headers that it has included.
  std::vector<std::string> headers;
  std::vector<std::string> flags;
  bool is_checked;
};

/// A compiled vertex class. Its objects may be copied byte by byte, and are never destroyed.
struct VertexClass {
  std::string name;
  std::size_t size;
  std::size_t alignment;
  int workers;  ///< 6 for a MultiVertex, and otherwise 1.
  std::vector<VertexField> fields;
  /// A default-constructed object, or zeros if the constructor is declared and never defined.
  std::vector<std::byte> prototype;
  /// Calls `compute` on `count` adjacent objects, for each worker in [first_worker, end_worker). Stops at a
  /// vertex that returns false, throws or fails a check, fills in `failure`, and returns false. Never throws.
  bool (*run)(void* vertices, std::int64_t count, int first_worker, int end_worker, VertexFailure* failure);
  /// Keeps the code loaded.
  std::shared_ptr<const void> library;
  /// The source is null if the class was compiled ahead of time.
  std::shared_ptr<const VertexSource> source{};
  /// The name of a global or static variable that its library has, if any.
  std::string variable{};
};

}  // namespace plait
