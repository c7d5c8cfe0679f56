// Plait cannot save a graph, so this layer keeps a journal of the calls that build one. Saving writes the
// journal out, and loading makes the same calls again. Whatever changes a plait::Graph must therefore be a
// `Call`. A file may give a Call any arguments, so the Call itself checks all that it relies on.
//
// Files hold the names of calls and their parameters. To change either, raise kVersion in serialize.cpp.
#pragma once

#include <any>
#include <atomic>
#include <bit>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <variant>

#include "bridge.hpp"

namespace poplar::detail {

/// What `addCodelets` was given. A saved file holds its compiled code, and loads that as `text`.
struct CodeletSource {
  std::filesystem::path file{};
  std::filesystem::file_time_type written{};
  std::string text{};
  plait::CodeletOptions options{};
};

/// Values in order. Each is a tag and a varint, which for a text is its length. Large ones are kept by
/// reference.
struct Values {
  enum class Tag : std::uint8_t { number, text, made, array, codelets, end };

  std::string bytes;
  std::vector<plait::Array> arrays;
  std::vector<CodeletSource> codelets;
};

/// An entry is a call's name, its arguments, and an end.
struct Journal {
  /// How much of a journal there was at some time.
  struct Extent {
    std::size_t bytes = 0;
    std::size_t arrays = 0;
    std::size_t codelets = 0;
  };

  Extent extent() const { return {values.bytes.size(), values.arrays.size(), values.codelets.size()}; }

  std::mutex mutex;  ///< Taking a view is const to Poplar's users, so threads may do it at once.
  Values values;
  std::size_t entries = 0;
  std::set<std::string> vertex_classes;
  std::atomic<bool> has_half = false;
};

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

/// A number as Plait takes it beside a tensor.
std::variant<std::int64_t, double> to_number(long double number);

// The last value of each enum that a journal can hold.
constexpr auto last_of(TargetType /*any*/) { return TargetType::CPU; }
constexpr auto last_of(DataStreamType /*any*/) { return DataStreamType::DeviceToHostFIFO; }
constexpr auto last_of(plait::DType /*any*/) { return plait::DType::float64; }
constexpr auto last_of(plait::PadMode /*any*/) { return plait::PadMode::symmetric; }
constexpr auto last_of(plait::Reduction /*any*/) { return plait::Reduction::max; }

class Writer {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      put(Values::Tag::number, static_cast<std::uint64_t>(value));
    } else if constexpr (kIs<T, std::shared_ptr>) {
      if (value == nullptr) fail<poplar_error>("a handle is empty: nothing was assigned to it");
      put(value->origin);
    } else if constexpr (kIs<T, std::vector>) {
      put(value.size());
      for (const auto& element : value) put(element);
    } else if constexpr (kIs<T, std::optional>) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (kIs<T, std::pair> || kIs<T, std::tuple>) {
      std::apply([&](const auto&... parts) { (put(parts), ...); }, value);
    } else {
      put(Access::fields(const_cast<T&>(value)));
    }
  }
  void put(double number) { put(std::bit_cast<std::uint64_t>(number)); }
  void put(std::string_view text);
  void put(const std::string& text) { put(std::string_view(text)); }
  void put(const Type& type) { put(Access::dtype(type)); }
  void put(const Tensor& tensor) { put(Access::handle(tensor)); }
  void put(const TensorOrNumber& operand);
  void put(const plait::Array& array);
  void put(const CodeletSource& source);

  /// Adds the values, as an entry, to the journal of the handles among them. With no handle, it starts one.
  Origin commit();
  const std::string& bytes() const { return values_.bytes; }

 private:
  void put(Values::Tag tag, std::uint64_t number);
  void put(const Origin& origin);

  Values values_;
  std::shared_ptr<Journal> journal_;
};

class Reader {
 public:
  /// An entry, whatever its call.
  struct Entry {
    std::string_view call;
    std::vector<std::size_t> made;  ///< The entries that made its handles.
    std::vector<std::string_view> texts;
    std::vector<std::int64_t> numbers;
  };

  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  T take() {
    T value = blank<T>();
    get(value);
    return value;
  }

  /// Makes the calls of the journal in `values` again. Handles that are taken later refer to what they made.
  void replay(const Values& values);
  std::vector<Entry> entries();

 private:
  template <class T>
  static T blank() {
    if constexpr (std::is_default_constructible_v<T>) {
      return {};
    } else {
      return 0;
    }
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(expect(Values::Tag::number));
    } else if constexpr (std::is_enum_v<T>) {
      const std::uint64_t number = expect(Values::Tag::number);
      if (number > static_cast<std::uint64_t>(last_of(value))) fail_damaged();
      value = static_cast<T>(number);
    } else if constexpr (kIs<T, std::shared_ptr>) {
      const T* handle = std::any_cast<T>(made());
      if (handle == nullptr) fail_damaged();
      value = *handle;
    } else if constexpr (kIs<T, std::vector>) {
      for (auto count = take<std::size_t>(); count > 0; --count)
        value.push_back(take<typename T::value_type>());
    } else if constexpr (kIs<T, std::optional>) {
      if (take<bool>()) value = take<typename T::value_type>();
    } else if constexpr (kIs<T, std::pair> || kIs<T, std::tuple>) {
      std::apply([&](auto&... parts) { (get(parts), ...); }, value);
    } else {
      auto fields = Access::fields(value);
      get(fields);
    }
  }
  void get(double& number) { number = std::bit_cast<double>(take<std::uint64_t>()); }
  void get(std::string_view& text);
  void get(std::string& text) { text = take<std::string_view>(); }
  void get(Type& type) { type = to_type(take<plait::DType>()); }
  void get(Tensor& tensor) { tensor = to_tensor(take<Handle<plait::Tensor>>()); }
  void get(TensorOrNumber& operand);
  void get(plait::Array& array);
  void get(CodeletSource& source);

  std::uint64_t expect(Values::Tag tag);
  const std::any* made();
  [[noreturn]] static void fail_damaged();

  std::string_view rest_;
  std::span<const plait::Array> arrays_;
  std::span<const CodeletSource> codelets_;
  std::vector<std::any> made_;  ///< For each entry.
};

/// What a caller gives for a function's parameter: Poplar's tensors stand for Plait's.
// clang-format off
template <class T> struct GivenFor { using type = T; };
template <> struct GivenFor<plait::Tensor> { using type = Tensor; };
template <> struct GivenFor<plait::Operand> { using type = TensorOrNumber; };
template <> struct GivenFor<std::vector<plait::Tensor>> { using type = std::vector<Tensor>; };
template <class T> using Given = GivenFor<std::remove_cvref_t<T>>::type;
// clang-format on

template <class T>
decltype(auto) unwrap(const T& given) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return view(given);
  } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
    return views(given);
  } else if constexpr (std::is_same_v<T, TensorOrNumber>) {
    if (given.is_tensor) return plait::Operand(view(given.tensor));
    return std::visit([](auto number) { return plait::Operand(number); }, to_number(given.number));
  } else {
    return given;
  }
}

/// Lets `Reader::replay` find a call by its name.
void enrol(const char* name, std::function<std::any(Reader&)> replay);

/// A function whose calls are written in the journal. It lasts as long as the library, and makes no Call
/// itself. A caller gets a Handle to whatever the function returns.
template <class Function>
class Call;

template <class Result, class... Parameters>
class Call<std::function<Result(Parameters...)>> {
 public:
  template <class Function>
  Call(const char* name, Function function) noexcept : name_(name), function_(std::move(function)) {
    enrol(name, [this](Reader& reader) -> std::any {
      const std::tuple<Given<Parameters>...> arguments{reader.take<Given<Parameters>>()...};
      return std::apply(*this, arguments);
    });
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  auto operator()(const Given<Parameters>&... arguments) const {
    Writer entry;
    entry.put(name_);
    (entry.put(arguments), ...);
    if constexpr (std::is_void_v<Result>) {
      function_(unwrap(arguments)...);
      entry.commit();
      return std::monostate();
    } else {
      auto made = std::make_shared<Recorded<Result>>(function_(unwrap(arguments)...));
      made->origin = entry.commit();
      if constexpr (std::is_same_v<Result, plait::Tensor>) {
        if (made->dtype() == plait::DType::float16) made->origin.journal->has_half = true;
      }
      return made;
    }
  }

 private:
  std::string_view name_;
  std::function<Result(Parameters...)> function_;
};

template <class Function>
Call(const char*, Function function) -> Call<decltype(std::function(function))>;

}  // namespace poplar::detail
