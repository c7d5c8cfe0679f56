// EXPERIMENTAL: this header, for writers of front ends and passes, may change in any release.
//
// Storage (Bag) is apart from views of it (Object). Instructions read and write Objects, and every link
// between entities is known from both ends. A Module owns all of its entities.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "plait/array.hpp"
#include "plait/experimental/layout.hpp"
#include "plait/experimental/lists.hpp"
#include "plait/experimental/op.hpp"
#include "plait/export.hpp"
#include "plait/tiles.hpp"

namespace plait::ir {

class Block;
class Constant;
class Instr;
class Module;
class Object;
struct VertexSet;

/// Whatever a Module owns. Entities are ordered by id, never by address, so that compilation repeats.
class PLAIT_API Entity {
 public:
  Entity() = default;
  Entity(const Entity&) = delete;
  Entity& operator=(const Entity&) = delete;
  virtual ~Entity() = default;

  std::size_t id() const { return id_; }

  // Entities of a kind lie side by side in memory that their Module frees, so that passes sweep it in order.
  static void* operator new(std::size_t bytes, std::pmr::memory_resource& memory);
  static void operator delete(void* /*entity*/, std::pmr::memory_resource& /*memory*/) {}
  static void operator delete(void* entity, std::size_t bytes);  // NOLINT(misc-new-delete-overloads)

 private:
  friend class Module;
  std::size_t id_ = 0;
};

struct ById {
  bool operator()(const Entity* a, const Entity* b) const { return a->id() < b->id(); }
};

/// Flat, typed storage.
class PLAIT_API Bag final : public Entity {
 public:
  enum class Kind : std::uint8_t {
    input,      ///< The caller's; never written.
    output,     ///< The caller's; has one writer in a program, which fills it.
    constant,   ///< Holds `value()`.
    state,      ///< Mutable, zero at first, and kept from run to run.
    temporary,  ///< Has one writer, which fills it.
    shared,     ///< Temporaries that the memory planner has merged; has many writers.
  };

  Bag(Kind kind, DType dtype, std::int64_t size) : kind_(kind), dtype_(dtype), size_(size) {}
  explicit Bag(Array value);

  Kind kind() const { return kind_; }
  void set_kind(Kind kind) { kind_ = kind; }
  DType dtype() const { return dtype_; }
  std::int64_t size() const { return size_; }
  std::size_t size_bytes() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }

  /// The elements of a constant. If it has been folded, the first call computes them.
  const Array& value() const;
  const std::shared_ptr<Constant>& constant() const { return constant_; }
  void set_constant(std::shared_ptr<Constant> constant) { constant_ = std::move(constant); }

  /// The Bag's place in the arena, in bytes. The memory planner sets it.
  std::optional<std::size_t> arena_offset() const { return arena_offset_; }
  void set_arena_offset(std::size_t offset) { arena_offset_ = offset; }

  const UseList<Object>& objects() const { return objects_; }
  /// The instructions that read or write it, directly or through an Object: each once, by id.
  std::vector<Instr*> readers() const;
  std::vector<Instr*> writers() const;
  /// Whether any of those bypasses Objects, and so depends on the order of the elements.
  bool is_used_directly() const { return !direct_readers_.empty() || !direct_writers_.empty(); }

  /// Moves every Object that views this Bag to `other`.
  void replace_all_deps_with(Bag& other);
  /// Also moves the instructions that read or update this Bag directly.
  void replace_with(Bag& other);

  /// Elements [begin, end) lie on `tile`.
  struct Placement {
    std::int64_t begin;
    std::int64_t end;
    int tile;
  };

  /// Whether it is state that the caller holds, and binds as an input.
  bool is_external = false;

  // What the user has said about it, for messages and for tile machines.
  std::string name;
  bool is_variable = false;
  std::vector<Placement> placements;  ///< Sorted by `begin`. There may be gaps.

 private:
  friend class Object;
  friend class Instr;
  Kind kind_;
  DType dtype_;
  std::int64_t size_;
  std::shared_ptr<Constant> constant_;
  std::optional<std::size_t> arena_offset_;
  UseList<Object> objects_;
  UseList<Instr> direct_readers_;
  UseList<Instr> direct_writers_;
};

/// How many leading positions of an axis matter in a run: the greatest of `least` and the terms, but no more
/// than the axis's extent, which is its capacity.
struct Length {
  /// `floor((scale * n + offset) / divisor)`, where n is an element of an int64 Bag.
  struct Term {
    Bag* bag;
    std::int64_t element;
    std::int64_t scale = 1;
    std::int64_t offset = 0;
    std::int64_t divisor = 1;
  };

  std::int64_t least = 0;
  std::vector<Term> terms{};
};

/// A view of one Bag.
class PLAIT_API Object final : public Entity {
 public:
  ~Object() override;

  Bag& bag() const { return *bag_; }
  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape; }
  DType dtype() const { return bag_->dtype(); }
  Type type() const { return {dtype(), shape()}; }

  /// Points the Object, and so all that use it, somewhere else.
  void reset(Bag& bag, Layout layout);

  const UseList<Instr>& readers() const { return readers_; }
  const UseList<Instr>& writers() const { return writers_; }
  /// Whether an instruction, an Input or an Output refers to it.
  bool is_used() const { return is_port_ || !readers_.empty() || !writers_.empty(); }

  /// Empty, or else one for each axis. The rest of an operand makes no difference, and the rest of a result
  /// need not be written. Only `bound-work` sets them.
  std::vector<Length> lengths;

 private:
  friend class Instr;
  friend class Module;
  Object() = default;
  Bag* bag_ = nullptr;
  Use<Object> use_of_bag_{{}, this};
  Layout layout_;
  bool is_port_ = false;
  UseList<Instr> readers_;
  UseList<Instr> writers_;
};

class PLAIT_API Instr : public Entity, public Link<Instr, Block> {
 public:
  /// An entry is null while nothing is attached to it, which the verifier refuses.
  std::span<Object* const> operands() const { return operands_.targets; }
  std::span<Object* const> results() const { return results_.targets; }
  Object& operand(std::size_t index) const { return *operands_.at(index); }
  Object& result(std::size_t index = 0) const { return *results_.at(index); }
  void set_operand(std::size_t index, Object* object);
  void set_result(std::size_t index, Object* object);

  /// The Bags that it uses without an Object. Null where nothing is attached yet.
  std::span<Bag* const> direct_reads() const { return direct_reads_.targets; }
  std::span<Bag* const> direct_writes() const { return direct_writes_.targets; }
  void set_direct_read(std::size_t index, Bag* bag);
  void set_direct_write(std::size_t index, Bag* bag);

  /// The Bags that it reads or writes, directly, through an Object or for a Length, leaving out those of its
  /// Blocks.
  std::vector<Bag*> reads() const;
  std::vector<Bag*> writes() const;

  /// The Blocks that it holds.
  const std::vector<Block*>& blocks() const { return blocks_; }

  /// Takes it out of its Block and drops its uses.
  void erase();

  /// This instruction as a Derived, or null if it is of another class.
  template <class Derived>
  Derived* as() {
    return typeid(*this) == typeid(Derived) ? static_cast<Derived*>(this) : nullptr;
  }
  template <class Derived>
  const Derived* as() const {
    return typeid(*this) == typeid(Derived) ? static_cast<const Derived*>(this) : nullptr;
  }

  /// The user's name for the work, for profiles and messages.
  std::string label;

 private:
  friend class Module;

  /// A fixed number of links, in the Module's memory.
  template <class Target>
  struct Slots {
    std::span<Target*> targets;
    Use<Instr>* uses = nullptr;

    Target*& at(std::size_t index) const {
      if (index >= targets.size()) throw std::out_of_range("the instruction has no such operand or result");
      return targets[index];
    }
  };

  Slots<Object> operands_;
  Slots<Object> results_;
  Slots<Bag> direct_reads_;
  Slots<Bag> direct_writes_;
  std::vector<Block*> blocks_;
};

/// Applies an Op.
class PLAIT_API Eval final : public Instr {
 public:
  explicit Eval(std::shared_ptr<const Op> op);
  const std::shared_ptr<const Op>& op() const { return op_; }
  /// The op as a Kind, or null if it is of another class.
  template <class Kind>
  const Kind* op_as() const {
    if constexpr (std::is_final_v<Kind>) {
      return *op_type_ == typeid(Kind) ? static_cast<const Kind*>(op_.get()) : nullptr;
    } else {
      return dynamic_cast<const Kind*>(op_.get());
    }
  }
  std::vector<Type> operand_types() const;
  /// Whether a result could be written to `layout` of `bag` without spoiling any operand in that Bag.
  bool can_write_over(const Bag& bag, std::size_t result, const Layout& layout) const;

 private:
  std::shared_ptr<const Op> op_;
  const std::type_info* op_type_;  // every pass asks, and the op lies far away in memory
};

/// Copies its operand to its result, which has the same type and shape.
class PLAIT_API Copy final : public Instr {};

/// Moves elements from Bag to Bag by a table: `into[move.into] = from[move.from]`, in order.
class PLAIT_API Shuffle final : public Instr {
 public:
  struct Move {
    std::int64_t from;
    std::int64_t into;
  };

  Bag* from() const { return direct_reads()[0]; }
  Bag* into() const { return direct_writes()[0]; }
  void set_from(Bag* bag) { set_direct_read(0, bag); }
  void set_into(Bag* bag) { set_direct_write(0, bag); }

  std::vector<Move> moves;
};

/// Runs a compute set. It reads every Bag that a vertex is bound to; the first holds the vertices themselves.
class PLAIT_API Execute final : public Instr {
 public:
  explicit Execute(std::shared_ptr<const VertexSet> vertices) : vertices_(std::move(vertices)) {}
  const std::shared_ptr<const VertexSet>& vertices() const { return vertices_; }

 private:
  std::shared_ptr<const VertexSet> vertices_;
};

/// Sends its operand to one of the Module's streams, or receives its result from one, in row-major order.
class PLAIT_API Transfer final : public Instr {
 public:
  const Object& tensor() const { return operands().empty() ? result() : operand(0); }
  std::size_t stream = 0;
};

/// Runs its Block `count` times, or until a Break in it is taken.
class PLAIT_API Loop final : public Instr {
 public:
  Block& body() const { return *blocks()[0]; }
  std::optional<std::int64_t> count;
};

/// Leaves the Loop whose body it is in if its operand, one bool, equals `when`.
class PLAIT_API Break final : public Instr {
 public:
  bool when = true;
};

/// Runs the Block whose entry of `cases` equals its operand, one integer or bool, or else its last Block.
class PLAIT_API Switch final : public Instr {
 public:
  std::vector<std::int64_t> cases;
};

/// Instructions that run in order: a program of a Module, or the inside of a Loop or Switch.
class PLAIT_API Block final : public Entity, public Link<Block, Module>, public List<Instr, Block> {
 public:
  /// The instruction that holds it, if any.
  Instr* owner() const { return owner_; }
  /// The instructions in program order, each followed by those in its Blocks. The list is a copy, so the
  /// caller may insert and erase.
  std::vector<Instr*> instructions() const;

 private:
  friend class Module;
  Instr* owner_ = nullptr;
};

/// A way for data to pass between a running program and the host.
struct Stream {
  enum class Kind : std::uint8_t {
    receive,
    send,
    print,  ///< A send to text, under the title `name`.
    write,  ///< A receive, in a program of its own that `Engine::write` runs.
    read,   ///< A send, in a program of its own that `Engine::read` runs.
  };

  std::string name;
  Kind kind;
  Type type;

  bool is_incoming() const { return kind == Kind::receive || kind == Kind::write; }
};

/// A named Input or Output: a row-major view of a whole Bag of that kind.
struct Port {
  std::string name;
  Object* object;
  /// The axes of an output that have a length. Its elements then lie densely at the front of the Bag.
  std::vector<int> open_axes{};
};

/// The name of the last output of a Module whose other outputs have open axes. It lists their lengths.
inline constexpr std::string_view kLengthsOutput = "(lengths)";

/// A list of programs, each a Block, and the owner of all that they refer to.
class PLAIT_API Module final : public List<Block, Module> {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // A new Block or instruction is in no list yet.
  Block& create_block();
  Bag& create_bag(Bag::Kind kind, DType dtype, std::int64_t size);
  Bag& create_constant(Array value);
  Object& create_object(Bag& bag, Layout layout);
  /// A new temporary Bag, and the Object that fills it with the dense `layout`.
  Object& create_temporary(DType dtype, Layout layout);
  Eval& create_eval(std::shared_ptr<const Op> op, const std::vector<Object*>& operands,
                    const std::vector<Object*>& results);
  Copy& create_copy(Object& from, Object& into);
  Shuffle& create_shuffle();
  Execute& create_execute(std::shared_ptr<const VertexSet> vertices, const std::vector<Bag*>& reads,
                          const std::vector<Bag*>& writes);
  Transfer& create_transfer(std::size_t stream, Object& tensor);
  // A new Loop or Switch has empty Blocks.
  Loop& create_loop(std::optional<std::int64_t> count);
  Switch& create_switch(Object& selector, std::vector<std::int64_t> cases);
  Break& create_break(Object& predicate, bool when);

  void add_input(std::string name, Object& object);
  void add_output(std::string name, Object& object, std::vector<int> open_axes = {});
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// Every Bag, in order of id.
  std::vector<Bag*> bags() const;
  /// The instructions of each program in turn, as Block::instructions lists them.
  std::vector<Instr*> instructions() const;

  /// Destroys the instructions outside the program, and the Objects and Bags that nothing uses.
  void collect_garbage();

  std::vector<Stream> streams;
  TileMachine machine;

 private:
  template <class Base>
  struct Pool {
    std::pmr::monotonic_buffer_resource memory;
    std::vector<std::unique_ptr<Base>> entities;
  };

  template <class Derived, class Base, class... Arguments>
  Derived& create(Pool<Base>& pool, Arguments&&... arguments);
  template <class Target>
  Instr::Slots<Target> create_slots(Instr& instr, std::size_t count);
  void attach(Instr& instr, const std::vector<Object*>& operands, const std::vector<Object*>& results);
  void attach_directly(Instr& instr, const std::vector<Bag*>& reads, const std::vector<Bag*>& writes);
  void add_blocks(Instr& instr, std::size_t count);

  std::size_t next_id_ = 0;
  std::pmr::monotonic_buffer_resource slots_;
  Pool<Block> blocks_;
  Pool<Bag> bags_;
  Pool<Object> objects_;  // after bags_: an Object leaves its Bag as it dies
  Pool<Instr> instrs_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// Throws InputError, listing every broken rule, unless `module` is well formed.
PLAIT_API void verify(const Module& module);

/// Text for people. A diagnostic: the form may change, and nothing reads it back.
PLAIT_API std::string to_string(const Module& module);
PLAIT_API std::string to_string(const Instr& instr);
PLAIT_API std::string to_string(const Op& op);

}  // namespace plait::ir
