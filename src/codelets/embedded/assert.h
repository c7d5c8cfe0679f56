// A failed assertion in a codelet stops the run with an error, instead of ending the caller's process.
#include_next <assert.h>

#ifndef NDEBUG
#undef assert
#define PLAIT_QUOTE_(text) #text
#define PLAIT_LINE_(line) PLAIT_QUOTE_(line)
#define assert(...)                                                                          \
  (static_cast<bool>(__VA_ARGS__)                                                            \
       ? void()                                                                              \
       : throw ::plait::stub::FailedAssertion{"assert(" #__VA_ARGS__ ") failed at " __FILE__ \
                                              ":" PLAIT_LINE_(__LINE__)})
#endif
