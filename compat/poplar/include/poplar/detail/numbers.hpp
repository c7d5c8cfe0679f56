#pragma once

#include "poplar/detail/standard.hpp"

namespace poplar {
namespace detail {

template <class T>
using IfNumber = typename std::enable_if<std::is_arithmetic<T>::value && sizeof(T) <= 8>::type;

/// The caller's numbers, of any type, for the length of one call.
struct Numbers {
  enum class Form {
    one,      ///< Stands for every element.
    pointer,  ///< To as many as are needed.
    list,
  };

  template <class T, class = IfNumber<T>>
  Numbers(const T& value) : Numbers(Form::one, &value, 1) {}
  template <class T, class = IfNumber<T>>
  Numbers(const T* values) : Numbers(Form::pointer, values, 0) {}
  template <class List, class = decltype(std::declval<const List&>().data()),
            class = decltype(std::declval<const List&>().size())>
  Numbers(const List& values) : Numbers(Form::list, values.data(), values.size()) {}

  /// To Poplar's overloads, one number in braces is a number and not a list.
  template <class T>
  static Numbers in_braces(std::initializer_list<T> values) {
    return Numbers(values.size() == 1 ? Form::one : Form::list, values.begin(), values.size());
  }

  Form form;
  const void* data;
  std::size_t count;
  std::size_t width;
  bool is_float;
  bool is_signed;

 private:
  template <class T, class = IfNumber<T>>
  Numbers(Form kind, const T* values, std::size_t size)
      : form(kind),
        data(values),
        count(size),
        width(sizeof(T)),
        is_float(std::is_floating_point<T>::value),
        is_signed(std::is_signed<T>::value) {}
};

}  // namespace detail
}  // namespace poplar
