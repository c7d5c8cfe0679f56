// EXPERIMENTAL: this header, for writers of front ends and passes, may change in any release.
//
// Storage (Bag) is apart from views of it (Object). Instructions read and write Objects, and every link
// between entities is known from both ends. A Module owns all of its entities.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/experimental/layout.hpp"
#include "plait/export.hpp"

namespace plait::ir {

class Block;
class Instr;
class Module;
class Object;

struct Type {
  DType dtype;
  Shape shape;
  bool operator==(const Type&) const = default;
};

/// An operand or result in host memory. `data` is the start of the Bag, and need not be aligned.
struct HostView {
  DType dtype;
  std::byte* data;
  const Layout* layout;
};

/// A pure function from tensors to tensors. Ops are immutable and shared.
class PLAIT_API Op {
 public:
  virtual ~Op() = default;

  virtual std::string name() const = 0;
  virtual std::string attributes() const { return {}; }
  /// The types of the results. Throws InputError, naming the broken rule, for bad operands.
  virtual std::vector<Type> infer(std::span<const Type> operands) const = 0;
  virtual double flops(std::span<const Type> /*operands*/) const { return 0; }
  /// The plain loop that defines the op. It allocates nothing.
  virtual void evaluate(std::span<const HostView> operands, std::span<const HostView> results) const = 0;
};

/// Whatever a Module owns. Entities are ordered by id, never by address, so that compilation repeats.
class PLAIT_API Entity {
 public:
  Entity() = default;
  Entity(const Entity&) = delete;
  Entity& operator=(const Entity&) = delete;
  virtual ~Entity() = default;

  std::size_t id() const { return id_; }

 private:
  friend class Module;
  std::size_t id_ = 0;
};

struct ById {
  bool operator()(const Entity* a, const Entity* b) const { return a->id() < b->id(); }
};

/// Holds a user once for each of its uses.
template <class User>
using UseList = std::multiset<User*, ById>;

/// A member of an intrusive list.
template <class Self, class Parent>
class Link {
 public:
  Parent* parent() const { return parent_; }
  Self* prev() const { return prev_; }
  Self* next() const { return next_; }

 private:
  template <class, class>
  friend class List;
  Parent* parent_ = nullptr;
  Self* prev_ = nullptr;
  Self* next_ = nullptr;
};

/// The base of a Parent that holds Items in order.
template <class Item, class Parent>
class List {
 public:
  Item* head() const { return head_; }
  Item* tail() const { return tail_; }
  bool empty() const { return head_ == nullptr; }

  void append(Item& item) { insert(nullptr, item); }

  /// Puts `item` in front of `before`, or last if that is null, taking it out of any list that it is in.
  void insert(Item* before, Item& item) {
    if (item.parent_ != nullptr) item.parent_->remove(item);
    item.parent_ = static_cast<Parent*>(this);
    item.next_ = before;
    item.prev_ = before != nullptr ? before->prev_ : tail_;
    (item.prev_ != nullptr ? item.prev_->next_ : head_) = &item;
    (before != nullptr ? before->prev_ : tail_) = &item;
  }

  void remove(Item& item) {
    (item.prev_ != nullptr ? item.prev_->next_ : head_) = item.next_;
    (item.next_ != nullptr ? item.next_->prev_ : tail_) = item.prev_;
    item.parent_ = nullptr;
    item.prev_ = item.next_ = nullptr;
  }

 private:
  Item* head_ = nullptr;
  Item* tail_ = nullptr;
};

/// Flat, typed storage.
class PLAIT_API Bag final : public Entity {
 public:
  enum class Kind : std::uint8_t {
    input,      ///< The caller's; never written.
    output,     ///< The caller's; has one writer, which fills it.
    constant,   ///< Holds `value()`.
    state,      ///< Mutable, zero at first, and kept from run to run.
    temporary,  ///< Has one writer, which fills it.
    shared,     ///< Temporaries that the memory planner has merged; has many writers.
  };

  Bag(Kind kind, DType dtype, std::int64_t size) : kind_(kind), dtype_(dtype), size_(size) {}
  explicit Bag(Array value)
      : kind_(Kind::constant), dtype_(value.dtype()), size_(value.size()), value_(std::move(value)) {}

  Kind kind() const { return kind_; }
  void set_kind(Kind kind) { kind_ = kind; }
  DType dtype() const { return dtype_; }
  std::int64_t size() const { return size_; }
  std::size_t size_bytes() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }
  const Array& value() const { return value_; }

  /// In bytes; set by the memory planner.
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

 private:
  friend class Object;
  friend class Shuffle;
  Kind kind_;
  DType dtype_;
  std::int64_t size_;
  Array value_;
  std::optional<std::size_t> arena_offset_;
  UseList<Object> objects_;
  UseList<Instr> direct_readers_;
  UseList<Instr> direct_writers_;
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

 private:
  friend class Instr;
  friend class Module;
  Object() = default;
  Bag* bag_ = nullptr;
  Layout layout_;
  bool is_port_ = false;
  UseList<Instr> readers_;
  UseList<Instr> writers_;
};

class PLAIT_API Instr : public Entity, public Link<Instr, Block> {
 public:
  /// Null where nothing is attached yet, which the verifier refuses.
  const std::vector<Object*>& operands() const { return operands_; }
  const std::vector<Object*>& results() const { return results_; }
  Object& operand(std::size_t index) const { return *operands_.at(index); }
  Object& result(std::size_t index = 0) const { return *results_.at(index); }
  void set_operand(std::size_t index, Object* object);
  void set_result(std::size_t index, Object* object);

  /// The Bags that it reads or writes, directly or through an Object.
  virtual std::vector<Bag*> reads() const;
  virtual std::vector<Bag*> writes() const;

  /// Takes it out of its Block and drops its uses.
  virtual void erase();

  template <class Derived>
  Derived* as() {
    return dynamic_cast<Derived*>(this);
  }
  template <class Derived>
  const Derived* as() const {
    return dynamic_cast<const Derived*>(this);
  }

  /// The user's name for the work, for profiles and messages.
  std::string label;

 private:
  friend class Module;
  std::vector<Object*> operands_;
  std::vector<Object*> results_;
};

/// Applies an Op.
class PLAIT_API Eval final : public Instr {
 public:
  explicit Eval(std::shared_ptr<const Op> op) : op_(std::move(op)) {}
  const std::shared_ptr<const Op>& op() const { return op_; }
  std::vector<Type> operand_types() const;

 private:
  std::shared_ptr<const Op> op_;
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

  Bag* from() const { return from_; }
  Bag* into() const { return into_; }
  void set_from(Bag* bag);
  void set_into(Bag* bag);

  std::vector<Bag*> reads() const override;
  std::vector<Bag*> writes() const override;
  void erase() override;

  std::vector<Move> moves;

 private:
  Bag* from_ = nullptr;
  Bag* into_ = nullptr;
};

/// Instructions that run in order.
class PLAIT_API Block final : public Entity, public Link<Block, Module>, public List<Instr, Block> {};

/// A named Input or Output: a row-major view of a whole Bag of that kind.
struct Port {
  std::string name;
  Object* object;
};

/// Blocks that run in order, and the owner of all that they refer to.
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

  void add_input(std::string name, Object& object);
  void add_output(std::string name, Object& object);
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// By id.
  std::vector<Bag*> bags() const;
  /// In program order. A snapshot, so that the caller may insert and erase on the way.
  std::vector<Instr*> instructions() const;

  /// Destroys the instructions outside the program, and the Objects and Bags that nothing uses.
  void collect_garbage();

 private:
  template <class Base, class Derived>
  Derived& adopt(std::vector<std::unique_ptr<Base>>& pool, std::unique_ptr<Derived> entity);
  static void attach(Instr& instr, const std::vector<Object*>& operands, const std::vector<Object*>& results);

  std::size_t next_id_ = 0;
  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<std::unique_ptr<Bag>> bags_;
  std::vector<std::unique_ptr<Object>> objects_;  // after bags_: an Object leaves its Bag as it dies
  std::vector<std::unique_ptr<Instr>> instrs_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// Throws InputError, listing every broken rule, unless `module` is well formed.
PLAIT_API void verify(const Module& module);

/// Text for people. A diagnostic: the form may change, and nothing reads it back.
PLAIT_API std::string to_string(const Module& module);
PLAIT_API std::string to_string(const Instr& instr);

}  // namespace plait::ir
