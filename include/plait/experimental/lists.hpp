// EXPERIMENTAL: this header may change in any release.
#pragma once

#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

namespace plait::ir {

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

template <class User>
class UseList;

/// A link from a User to an entity. The User holds it, so that linking allocates nothing.
template <class User>
struct Use : Link<Use<User>, UseList<User>> {
  User* user = nullptr;
};

/// Gives a user once for each of its uses, in the order in which they were made.
template <class User>
class UseList : public List<Use<User>, UseList<User>> {
 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard's names
  using value_type = User*;
  struct const_iterator {
    using iterator_category = std::input_iterator_tag;
    using difference_type = std::ptrdiff_t;
    using value_type = User*;
    using pointer = void;
    using reference = User*;

    User* operator*() const { return use->user; }
    const_iterator& operator++() { return *this = {use->next()}; }
    const_iterator operator++(int) { return std::exchange(*this, {use->next()}); }
    bool operator==(const const_iterator&) const = default;

    const Use<User>* use = nullptr;
  };
  // NOLINTEND(readability-identifier-naming)

  UseList() = default;
  UseList(const UseList&) = delete;
  UseList& operator=(const UseList&) = delete;
  ~UseList() = default;

  const_iterator begin() const { return {this->head()}; }
  const_iterator end() const { return {}; }
  /// A copy of the users, for a caller that will change the list.
  std::vector<User*> snapshot() const { return {begin(), end()}; }
};

}  // namespace plait::ir
