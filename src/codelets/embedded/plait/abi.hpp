// How compiled codelets describe their classes to Plait.
#pragma once

#include <cstddef>
#include <cstdint>

namespace plait {
struct VertexFailure;
}

namespace plait::abi {

/// Raise it with any change to this file or to the layout of a field: files compiled ahead of time carry it.
inline constexpr int kVersion = 1;

enum class Number : std::uint8_t { none, boolean, signed_integer, unsigned_integer, floating };
enum class Role : std::uint8_t { input, output, in_out, own };
enum class Form : std::uint8_t { scalar, vector, scalars, vectors };

struct Kind {
  Number number = Number::none;  ///< `none` for a member that is not a field.
  std::size_t element_size = 0;
  Role role = Role::own;
  Form form = Form::scalar;
};

struct Member {
  const char* name;
  std::size_t offset;
  std::size_t size;
  Kind kind;
};

struct Class {
  const char* name;  ///< As the user wrote it.
  const char* mangled_name;
  const char* defect;  ///< Why it cannot be a vertex. If there is one, nothing below is set.
  std::size_t size;
  std::size_t alignment;
  int workers;
  const Member* members;
  std::size_t member_count;
  bool (*construct)(void* object, VertexFailure* failure);
  void (*copy)(void* to, const void* from);
  bool (*run)(void* vertices, std::int64_t count, int first_worker, int end_worker, VertexFailure* failure);
};

/// The type of `plait_classes`, the one exported function. It calls `take` with each vertex class.
using Take = void (*)(void* context, const Class* found);
using ListClasses = void (*)(Take take, void* context);

}  // namespace plait::abi
