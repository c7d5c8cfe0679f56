#include "codelets/describe.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "base/fail.hpp"
#include "plait/vertex.hpp"

namespace plait::codelets {
namespace {

using Role = VertexField::Role;
using Form = VertexField::Form;

/// Room for one object of a class.
class Storage {
 public:
  Storage(const abi::Class& compiled, std::byte fill) : bytes_(compiled.size + compiled.alignment, fill) {
    void* start = bytes_.data();
    std::size_t room = bytes_.size();
    object_ = {static_cast<std::byte*>(std::align(compiled.alignment, compiled.size, start, room)),
               compiled.size};
  }

  std::span<std::byte> object() const { return object_; }

  std::uintptr_t word_at(std::size_t offset) const {
    std::uintptr_t word = 0;
    std::memcpy(&word, &object_[offset], sizeof word);
    return word;
  }

 private:
  std::vector<std::byte> bytes_;
  std::span<std::byte> object_;
};

DType dtype_of(const abi::Kind& kind) {
  constexpr DType kSigned[] = {DType::int8, DType::int16, DType::int32, DType::int64};
  constexpr DType kUnsigned[] = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  constexpr DType kFloating[] = {DType::float16, DType::float32, DType::float64};
  const int log_size = std::countr_zero(kind.element_size);
  switch (kind.number) {
    case abi::Number::signed_integer: return kSigned[log_size];
    case abi::Number::unsigned_integer: return kUnsigned[log_size];
    case abi::Number::floating: return kFloating[log_size - 1];
    default: return DType::boolean;
  }
}

std::vector<VertexField> fields_of(const abi::Class& compiled) {
  constexpr Role kRoles[] = {Role::input, Role::output, Role::in_out, Role::own};
  constexpr Form kForms[] = {Form::scalar, Form::vector, Form::scalars, Form::vectors};
  std::vector<VertexField> fields;
  for (const auto& [name, offset, size, kind] : std::span(compiled.members, compiled.member_count)) {
    if (kind.number == abi::Number::none) continue;
    fields.push_back({name, offset, dtype_of(kind), kRoles[static_cast<int>(kind.role)],
                      kForms[static_cast<int>(kind.form)]});
  }
  std::ranges::sort(fields, {}, &VertexField::offset);
  return fields;
}

[[noreturn]] void fail_unlisted_field(const abi::Class& compiled, std::size_t offset) {
  for (const abi::Member& member : std::span(compiled.members, compiled.member_count)) {
    if (offset < member.offset || offset >= member.offset + member.size) continue;
    fail(
        "member {:?} cannot be connected: a field holds numbers, "
        "in at most two levels of Vector with one Input, Output or InOut, and lies in no array or struct",
        member.name);
  }
  fail("the field at byte {} cannot be connected: make it public, and give it a name of its own", offset);
}

/// Copying a field clears the top bit of its size, so copying an object whose bits are all ones reveals every
/// field, named or not. A field that the class's own copy constructor leaves out is revealed by pointing
/// nowhere.
void check_all_fields_are_listed(const abi::Class& compiled, const std::vector<VertexField>& fields) {
  const Storage ones(compiled, std::byte{0xff});
  const Storage copy(compiled, std::byte{0});
  compiled.copy(copy.object().data(), ones.object().data());
  for (std::size_t offset = 0; offset + sizeof(FieldSpan) <= compiled.size; ++offset) {
    const std::uintptr_t data = copy.word_at(offset);
    const std::uintptr_t size = copy.word_at(offset + offsetof(FieldSpan, size));
    const bool is_field = (data == SIZE_MAX && size == SIZE_MAX >> 1) || data == vertex_detail::kNowhere;
    if (is_field && std::ranges::count(fields, offset, &VertexField::offset) == 0) {
      fail_unlisted_field(compiled, offset);
    }
  }
}

std::vector<std::byte> prototype_of(const abi::Class& compiled) {
  const Storage storage(compiled, std::byte{0});
  const std::span<std::byte> object = storage.object();
  VertexFailure failure{};
  if (!compiled.construct(object.data(), &failure)) fail("{}", failure.reason);
  for (std::size_t offset = 0; offset + sizeof(void*) <= object.size(); offset += alignof(void*)) {
    if (storage.word_at(offset) - reinterpret_cast<std::uintptr_t>(object.data()) < object.size()) {
      fail("it holds a pointer or a reference into itself, but vertices are copied byte by byte");
    }
  }
  return {object.begin(), object.end()};
}

}  // namespace

std::shared_ptr<VertexClass> describe(const std::string& name, const abi::Class& compiled,
                                      std::shared_ptr<const void> library) {
  if (compiled.defect != nullptr) fail("{}", compiled.defect);
  std::vector<VertexField> fields = fields_of(compiled);
  check_all_fields_are_listed(compiled, fields);
  return std::make_shared<VertexClass>(VertexClass{.name = name,
                                                   .size = compiled.size,
                                                   .alignment = compiled.alignment,
                                                   .workers = compiled.workers,
                                                   .fields = std::move(fields),
                                                   .prototype = prototype_of(compiled),
                                                   .run = compiled.run,
                                                   .library = std::move(library)});
}

}  // namespace plait::codelets
