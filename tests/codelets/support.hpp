#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "ir/vertex_abi.hpp"
#include "support/temp_dir.hpp"

namespace plait::test {

/// Sets an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// A temporary folder that also holds the cache.
struct Workspace : TempDir {
  Variable cache{"PLAIT_CACHE_DIR", path()};
};

/// Adjacent vertices, filled in as the engine does it.
class Vertices {
 public:
  explicit Vertices(std::shared_ptr<const VertexClass> of, std::size_t count = 1)
      : class_(std::move(of)), count_(count) {
    while (count-- > 0) bytes_.insert(bytes_.end(), class_->prototype.begin(), class_->prototype.end());
  }

  /// T is a plain field's type, or FieldSpan.
  template <class T>
  T& field(const std::string& name, std::size_t vertex = 0) {
    const auto found = std::ranges::find(class_->fields, name, &VertexField::name);
    if (found == class_->fields.end()) throw std::invalid_argument("no field " + name);
    return *reinterpret_cast<T*>(&bytes_[vertex * class_->size + found->offset]);
  }

  template <class T>
  void connect(const std::string& name, std::vector<T>& elements) {
    for (std::size_t i = 0; i < count_; ++i) field<FieldSpan>(name, i) = {elements.data(), elements.size()};
  }

  /// "ok", or which vertex stopped and why.
  std::string run(int first_worker = 0, int end_worker = 1) {
    VertexFailure failure{};
    if (class_->run(bytes_.data(), count_, first_worker, end_worker, &failure)) return "ok";
    return std::to_string(failure.vertex) + ": " + failure.reason;
  }

 private:
  std::shared_ptr<const VertexClass> class_;
  std::size_t count_;
  std::vector<std::byte> bytes_;
};

/// A class whose field `value` starts as `expression`, which shows what was compiled.
inline std::string class_with_value(const std::string& name, const std::string& expression) {
  return "#include <plait/vertex.hpp>\nstruct " + name + " : plait::Vertex { int value = " + expression +
         "; void compute() {} };\n";
}

inline int value_of(std::shared_ptr<const VertexClass> found) {
  return Vertices(std::move(found)).field<int>("value");
}

}  // namespace plait::test
