#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <map>
#include <string_view>

inline std::map<std::string_view, void (*)()>& programs() {
  static std::map<std::string_view, void (*)()> all;
  return all;
}

inline bool add_program(std::string_view header, void (*program)()) noexcept {
  return programs().emplace(header, program).second;
}

/// Defines what `plait_compatibility HEADER` runs. It stands for the main function of a user of that header.
#define PROGRAM(header)                                            \
  static void run_program();                                       \
  static const bool kIsListed = add_program(#header, run_program); \
  static void run_program()

inline void check(bool holds, const char* condition, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: %s\n", line, condition);
  std::exit(1);
}

#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __LINE__)

inline bool near(double a, double b) { return std::abs(a - b) < 1e-5; }

/// Whether a plait::Array of T has just these elements.
template <class T = double, class Array>
bool holds(const Array& array, std::initializer_list<double> expected) {
  return std::ranges::equal(array.template values<T>(), expected, near);
}

template <class Exception, class Work>
bool throws(const Work& work) {
  try {
    work();
  } catch (const Exception&) {
    return true;
  }
  return false;
}
