// Compiled with every codelet: turns a vertex class into an abi::Class. The generated stub calls `offer`.
#pragma once

#include <exception>
#include <new>
#include <type_traits>
#include <typeinfo>

#include "lanes.hpp"
#include "members.hpp"

namespace plait {

/// As in ir/vertex_abi.hpp, which is too heavy to compile with each codelet.
struct VertexFailure {
  std::int64_t vertex;
  char reason[248];
};

}  // namespace plait

namespace plait::stub {

struct FailedAssertion {
  const char* text;
};

struct Members {
  const abi::Member* begin;
  std::size_t count;
};

template <class V>
inline Members members_of = {};

template <class... Args>
[[gnu::cold, gnu::noinline]] bool stop(VertexFailure* failure, const char* format, Args... args) {
  __builtin_snprintf(failure->reason, sizeof failure->reason, format, args...);
  return false;
}

inline bool stop_out_of_range(VertexFailure* failure, const vertex_detail::OutOfRange& error,
                              const void* vertex, Members members) {
  const auto index = static_cast<long long>(error.index);
  for (std::size_t i = 0; i < members.count; ++i) {
    const abi::Member& member = members.begin[i];
    const char* field = static_cast<const char*>(vertex) + member.offset;
    if (member.name == nullptr) continue;
    if (field == error.vector) {
      return stop(failure, "index %lld is outside field \"%s\", of size %zu", index, member.name, error.size);
    }
    if (member.kind.form != Form::vectors) continue;
    Vector<Vector<char>> rows;
    __builtin_memcpy(static_cast<void*>(&rows), field, sizeof rows);
    for (const Vector<char>& row : rows) {
      if (&row != error.vector) continue;
      return stop(failure, "index %lld is outside vector %td of field \"%s\", of size %zu", index,
                  &row - rows.data(), member.name, error.size);
    }
  }
  return stop(failure, "index %lld is outside a Vector of size %zu", index, error.size);
}

/// Puts the exception that is being handled into words.
[[gnu::cold, gnu::noinline]] inline bool stop_for_exception(VertexFailure* failure, const char* thrower,
                                                            const void* vertex, Members members) {
  try {
    throw;
  } catch (const vertex_detail::OutOfRange& error) {
    return stop_out_of_range(failure, error, vertex, members);
  } catch (const FailedAssertion& error) {
    return stop(failure, "%s", error.text);
  } catch (const std::exception& error) {
    return stop(failure, "%s threw: %s", thrower, error.what());
  } catch (...) {
    return stop(failure, "%s threw an exception", thrower);
  }
}

template <class V>
inline constexpr bool kIsMulti = std::is_base_of_v<MultiVertex, V>;

template <class V, std::enable_if_t<!kIsMulti<V>, int> = 0>
auto compute(V& vertex, unsigned) -> decltype(vertex.compute()) {
  return vertex.compute();
}

template <class V, std::enable_if_t<kIsMulti<V>, int> = 0>
auto compute(V& vertex, unsigned worker) -> decltype(vertex.compute(worker)) {
  return vertex.compute(worker);
}

template <class V>
using Result = decltype(stub::compute(*static_cast<V*>(nullptr), 0));

/// Tensors may overlap each other, but never the vertices: saying so keeps the fields in registers.
template <class V>
[[gnu::flatten]] bool run(void* __restrict objects, std::int64_t count, int first_worker, int end_worker,
                          VertexFailure* failure) {
  if (first_worker >= end_worker) return true;
  if constexpr (!kIsMulti<V>) end_worker = first_worker + 1;
  V* const vertices = static_cast<V*>(objects);
  std::int64_t i = 0;
  try {
    for (; i < count; ++i) {
      for (int worker = first_worker; worker < end_worker; ++worker) {
        if constexpr (std::is_void_v<Result<V>>) {
          stub::compute(vertices[i], worker);
        } else if (!stub::compute(vertices[i], worker)) {
          failure->vertex = i;
          return stop(failure, "%s", "compute() returned false");
        }
      }
    }
    return true;
  } catch (...) {
    failure->vertex = i;
    return stop_for_exception(failure, "compute()", vertices + i, members_of<V>);
  }
}

template <class V>
bool construct(void* object, VertexFailure* failure) {
  try {
    ::new (object) V{};
    return true;
  } catch (...) {
    return stop_for_exception(failure, "its constructor", object, {});
  }
}

template <class V>
void copy(void* to, const void* from) {
  ::new (to) V(*static_cast<const V*>(from));
}

// clang-format off
template <class V, class = void> inline constexpr bool kComputes = false;
template <class V> inline constexpr bool kComputes<V, std::void_t<Result<V>>> =
    std::is_void_v<Result<V>> || std::is_same_v<Result<V>, bool>;

template <class V, class = void> inline constexpr bool kConstructs = false;
template <class V> inline constexpr bool kConstructs<V, std::void_t<decltype(V{})>> = true;
// clang-format on

/// A class with a virtual function or a virtual base does not grow when it is given one more.
template <class V>
constexpr bool has_virtual_parts() {
  if constexpr (std::is_polymorphic_v<V> || std::is_final_v<V> || std::is_empty_v<V>) {
    return std::is_polymorphic_v<V>;
  } else {
    struct Grown : V {  // NOLINT(cppcoreguidelines-virtual-class-destructor): only measured
      virtual void plait_probe() {}
    };
    return sizeof(Grown) == sizeof(V);
  }
}

template <class V>
constexpr const char* defect_of() {
  if (has_virtual_parts<V>())
    return "it has a virtual function or base, but vertices are copied byte by byte";
  if (!std::is_trivially_destructible_v<V> || !std::is_copy_constructible_v<V>) {
    return "vertices are copied byte by byte, so it may have no destructor, "
           "and no member such as a std::vector; use a Vector or an array";
  }
  if (!kConstructs<V>) return "it has no public default constructor";
  if (kComputes<V>) return nullptr;
  return kIsMulti<V> ? "a MultiVertex needs a public compute(unsigned worker) that returns void or bool"
                     : "a Vertex needs a public compute() that returns void or bool";
}

/// Passes V on if it is a vertex class.
template <class V, class... Probes>
void offer(const char* name, abi::Take take, void* context) {
  if constexpr (std::is_base_of_v<Vertex, V> || kIsMulti<V>) {
    abi::Class found{};
    found.name = name;
    found.mangled_name = typeid(V).name();
    found.defect = defect_of<V>();
    if constexpr (defect_of<V>() == nullptr) {
      static const abi::Member members[] = {member_of<V, Probes>(0)..., {}};
      members_of<V> = {members, sizeof...(Probes)};
      found.size = sizeof(V);
      found.alignment = alignof(V);
      found.workers = kIsMulti<V> ? MultiVertex::num_workers() : 1;
      found.members = members;
      found.member_count = sizeof...(Probes);
      found.construct = construct<V>;
      found.copy = copy<V>;
      found.run = run<V>;
    }
    take(context, &found);
  }
}

}  // namespace plait::stub
