#pragma once

#include "poplar/DataStream.hpp"
#include "poplar/DebugContext.hpp"
#include "poplar/GraphElements.hpp"
#include "poplar/Tensor.hpp"

namespace poplar {
namespace program {

/// Work to do, which each class below makes in its constructor. A copy is independent of the original.
class PLAIT_API Program {
 public:
  Program();
  Program(const Program& other);
  Program& operator=(const Program& other);
  ~Program();

 private:
  friend struct detail::Access;
  std::unique_ptr<detail::Statements> statements_;
};

class PLAIT_API Sequence : public Program {
 public:
  Sequence() = default;
  explicit Sequence(const DebugContext& /*debugContext*/) {}
  Sequence(std::initializer_list<Program> steps, const DebugContext& debugContext = {});
  template <class... Rest>
  Sequence(const Program& first, const Rest&... rest)
      : Sequence(std::initializer_list<Program>{first, rest...}) {}

  void add(const Program& step);
};

class PLAIT_API Execute : public Program {
 public:
  explicit Execute(const ComputeSet& computeSet, const DebugContext& debugContext = {});
};

/// The flags only trade an IPU's memory against its time.
class PLAIT_API Copy : public Program {
 public:
  Copy(const Tensor& from, const Tensor& into, bool dontOutline = false,
       const DebugContext& debugContext = {});
  Copy(const DataStream& from, const Tensor& into, bool optimiseMemory = false,
       const DebugContext& debugContext = {});
  Copy(const Tensor& from, const DataStream& into, bool optimiseMemory = false,
       const DebugContext& debugContext = {});
};

class PLAIT_API Repeat : public Program {
 public:
  Repeat(unsigned count, const Program& body, const DebugContext& debugContext = {});
};

/// Runs `condition`, and then, while `predicate` is true, `body` and `condition` again.
class PLAIT_API RepeatWhileTrue : public Program {
 public:
  RepeatWhileTrue(const Program& condition, const Tensor& predicate, const Program& body,
                  const DebugContext& debugContext = {});
};

class PLAIT_API RepeatWhileFalse : public Program {
 public:
  RepeatWhileFalse(const Program& condition, const Tensor& predicate, const Program& body,
                   const DebugContext& debugContext = {});
};

class PLAIT_API If : public Program {
 public:
  If(const Tensor& predicate, const Program& ifTrue, const Program& ifFalse,
     const DebugContext& debugContext = {});
};

class PLAIT_API Switch : public Program {
 public:
  using Cases = std::vector<std::pair<std::int32_t, Program>>;

  explicit Switch(const Tensor& control, const Cases& cases = {}, const DebugContext& debugContext = {});
  Switch(const Tensor& control, const Program& otherwise, const DebugContext& debugContext = {});
  Switch(const Tensor& control, const Cases& cases, const Program& otherwise,
         const DebugContext& debugContext = {});

  Switch& add(std::int32_t value, const Program& body);

 private:
  Tensor control_;
  Cases cases_;
  Program otherwise_;
};

class PLAIT_API PrintTensor : public Program {
 public:
  explicit PrintTensor(const Tensor& tensor, const DebugContext& debugContext = {});
  PrintTensor(StringRef title, const Tensor& tensor, const DebugContext& debugContext = {});
};

}  // namespace program
}  // namespace poplar
