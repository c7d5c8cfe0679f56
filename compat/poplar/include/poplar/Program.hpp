#pragma once

#include "poplar/DataStream.hpp"
#include "poplar/DebugContext.hpp"
#include "poplar/GraphElements.hpp"
#include "poplar/SyncType.hpp"
#include "poplar/Tensor.hpp"

namespace poplar {
namespace program {

/// Work to do, which each class below makes in its constructor. A copy is independent of the original.
class PLAIT_API Program {
 public:
  bool isEmpty() const { return steps_.empty(); }

 private:
  friend struct detail::Access;
  std::vector<detail::Handle<detail::Step>> steps_;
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

  /// These copy a buffer's first row.
  Copy(const RemoteBuffer& from, const Tensor& into, const DebugContext& debugContext = {});
  Copy(const Tensor& from, const RemoteBuffer& into, const DebugContext& debugContext = {});
  /// These copy a row for each integer in `rows`. One that the buffer lacks is an error at run time.
  Copy(const RemoteBuffer& from, const Tensor& into, const Tensor& rows,
       const DebugContext& debugContext = {});
  Copy(const Tensor& from, const RemoteBuffer& into, const Tensor& rows,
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

/// Says that the tensor's contents are no longer needed. They stay as they are.
class WriteUndef : public Program {
 public:
  explicit WriteUndef(const Tensor& /*tensor*/, const DebugContext& /*debugContext*/ = {}) {}
};

/// All tiles meet after every step already.
class Sync : public Program {
 public:
  explicit Sync(SyncType /*type*/, const DebugContext& /*debugContext*/ = {}) {}
};

/// Runs `body`, and notes for `Engine::getReport` when it began and ended.
class PLAIT_API Block : public Program {
 public:
  explicit Block(const Program& body, const DebugContext& debugContext = {});
};

}  // namespace program
}  // namespace poplar
