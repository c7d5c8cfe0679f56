#include "formats/matrix_market.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/limits.hpp"
#include "base/machine.hpp"
#include "base/team.hpp"

namespace plait::formats {
namespace {

enum class Field : std::uint8_t { real, complex, pattern };
enum class Symmetry : std::uint8_t { general, symmetric, skew, hermitian };

template <class Choice, std::size_t kCount>
using Choices = std::array<std::pair<std::string_view, Choice>, kCount>;

constexpr Choices<bool, 2> kIsVector = {{{"matrix", false}, {"vector", true}}};
constexpr Choices<bool, 2> kIsDense = {{{"coordinate", false}, {"array", true}}};
constexpr Choices<Field, 6> kFields = {{{"real", Field::real},
                                        {"double", Field::real},
                                        {"integer", Field::real},
                                        {"unsigned-integer", Field::real},
                                        {"complex", Field::complex},
                                        {"pattern", Field::pattern}}};
constexpr Choices<Symmetry, 4> kSymmetries = {{{"general", Symmetry::general},
                                               {"symmetric", Symmetry::symmetric},
                                               {"skew-symmetric", Symmetry::skew},
                                               {"hermitian", Symmetry::hermitian}}};

/// So many take several times as long to read as a thread takes to start.
constexpr std::size_t kLeastSharedBytes = 256 << 10;

constexpr std::string_view kSpace = " \t\r\n";

/// The length of the white space, the percent signs and the word "MatrixMarket", or 0 if they are not there.
std::size_t signature_length(std::string_view text) {
  constexpr std::string_view kWord = "matrixmarket";
  const std::size_t percent = std::min(text.find_first_not_of(kSpace), text.size());
  const std::size_t word = std::min(text.find_first_not_of("% ", percent), text.size());
  return word > percent && to_lower(text.substr(word, kWord.size())) == kWord ? word + kWord.size() : 0;
}

class MatrixReader {
 public:
  explicit MatrixReader(const TextFile& file) : file_(&file), scanner_(file, "%") {}

  MatrixMarket read(int threads) && {
    read_banner();
    read_size();
    // One thread finds the first fault of a file that has any, and so names the right line.
    if (is_dense_ || !read_in_parallel(threads)) read_in_turn();
    if (symmetry_ != Symmetry::general) mirror();
    return std::move(matrix_);
  }

  MatrixMarketPart read_part(std::size_t part, std::size_t parts) && {
    read_banner();
    read_size();
    const bool has_symmetry = symmetry_ != Symmetry::general;
    if (is_dense_ && part == 0) return {MatrixReader(*file_).read(1), has_symmetry, count_, count_};
    if (!is_dense_) {
      make_room(scanner_.rest().size() / parts);
      read_lines(part, parts);
    }
    const std::int64_t listed = std::ssize(matrix_.columns);
    if (has_symmetry) mirror();
    return {std::move(matrix_), has_symmetry, listed, count_};
  }

 private:
  template <class Choice, std::size_t kCount>
  Choice choose(std::string_view what, const Choices<Choice, kCount>& choices) {
    const std::string_view word = scanner_.at_line_end() ? "" : scanner_.word(what);
    std::array<std::string_view, kCount> names;
    for (std::size_t i = 0; i < kCount; ++i) {
      if (to_lower(word) == choices[i].first) return choices[i].second;
      names[i] = choices[i].first;
    }
    scanner_.fail("the banner's {} is {}; it must be one of {}", what, word.empty() ? "missing" : quote(word),
                  fmt::join(names, ", "));
  }

  void read_banner() {
    const std::size_t length = signature_length(scanner_.rest());
    if (length == 0) {
      scanner_.fail(
          "{}; a Matrix Market file begins with a banner, "
          "such as \"%%MatrixMarket matrix coordinate real general\"",
          scanner_.rest().empty() ? "the file is empty" : "the banner is missing or misspelt");
    }
    scanner_.skip(length);
    is_vector_ = choose("object", kIsVector);
    is_dense_ = choose("format", kIsDense);
    field_ = choose("field", kFields);
    symmetry_ = choose("symmetry", kSymmetries);
    end_line("the banner");
    if (is_dense_ && field_ == Field::pattern) scanner_.fail("an array cannot be a pattern; it needs values");
    if (is_vector_ && symmetry_ != Symmetry::general)
      scanner_.fail("a vector has no symmetry; it must be general");
    matrix_.is_complex = field_ == Field::complex;
  }

  std::int64_t read_extent(std::string_view what) {
    const std::int64_t extent = scanner_.integer(what, 0, std::numeric_limits<std::int64_t>::max());
    if (extent > limits::kMatrixExtent)
      scanner_.fail("{}, {}, is past the limit of {}", what, extent, limits::kMatrixExtent);
    return extent;
  }

  void read_size() {
    const std::int64_t rows = matrix_.rows = read_extent("the number of rows");
    matrix_.cols = is_vector_ ? 1 : read_extent(on_this_line("the number of columns"));
    if (symmetry_ != Symmetry::general && rows != matrix_.cols)
      scanner_.fail("a matrix with a symmetry must be square, not {}x{}", rows, matrix_.cols);
    if (!is_dense_) {
      count_ = scanner_.integer(on_this_line("the number of entries"), 0, limits::kElements);
    } else if (symmetry_ == Symmetry::general) {
      count_ = rows * matrix_.cols;
    } else {
      count_ = rows * (symmetry_ == Symmetry::skew ? rows - 1 : rows + 1) / 2;
    }
    end_line("the size");
  }

  /// The count is trusted only as far as the file has room for it.
  void make_room(std::size_t bytes) {
    const std::size_t room =
        std::min<std::size_t>(count_, bytes / 2) * (symmetry_ == Symmetry::general ? 1 : 2);
    matrix_.row_indices.reserve(room);
    matrix_.columns.reserve(room);
    matrix_.values.reserve(room * (matrix_.is_complex ? 2 : 1));
  }

  void read_in_turn() {
    make_room(scanner_.rest().size());
    if (is_dense_) read_array();
    while (entries_left() > 0) {
      if (read_plain_entry(0)) continue;
      begin_entry();
      read_entry();
    }
    if (!scanner_.at_end())
      scanner_.fail("there are more entries than the {} that the size line declares", count_);
  }

  /// Returns false, and changes nothing, if the file is short or has a fault.
  bool read_in_parallel(int threads) {
    const std::size_t bytes = scanner_.rest().size();
    const int size = thread_count(threads);
    const std::size_t parts = std::min<std::size_t>(size, bytes / kLeastSharedBytes);
    if (parts < 2) return false;
    std::vector<MatrixMarket> pieces(parts);
    try {
      const std::shared_ptr<TeamPool> teams = TeamPool::of_size(size);
      TeamPool::Lease(*teams).run(std::ssize(pieces), [&](std::size_t part, int /*thread*/) {
        MatrixReader own = *this;
        own.make_room(part == 0 ? bytes : bytes / parts);  // the first piece becomes the whole
        own.read_lines(part, parts);
        pieces[part] = std::move(own.matrix_);
      });
    } catch (const InputError&) {
      return false;
    }
    std::int64_t listed = 0;
    for (const MatrixMarket& piece : pieces) listed += std::ssize(piece.columns);
    if (listed != count_) return false;
    matrix_ = std::move(pieces.front());
    const auto append = [](auto& list, const auto& more) {
      list.insert(list.end(), more.begin(), more.end());
    };
    for (MatrixMarket& piece : std::span(pieces).subspan(1)) {
      append(matrix_.row_indices, piece.row_indices);
      append(matrix_.columns, piece.columns);
      append(matrix_.values, piece.values);
      piece = {};
    }
    return true;
  }

  /// Reads the lines that begin in one of `parts` equal ranges of the bytes that are left.
  void read_lines(std::size_t part, std::size_t parts) {
    const std::string_view lines = scanner_.rest();
    const auto end_of = [&](std::size_t count) {
      return std::min(lines.find_first_of("\r\n", lines.size() * count / parts), lines.size());
    };
    const auto after = static_cast<std::ptrdiff_t>(lines.size() - end_of(part + 1));
    for (scanner_.skip(end_of(part)); std::ssize(scanner_.rest()) > after;) {
      if (!read_plain_entry(after) && !scanner_.at_end() && std::ssize(scanner_.rest()) > after) read_entry();
    }
  }

  /// Takes the end of a line, and the next one, if that is an entry as programs write them and begins before
  /// the last `after` bytes. Otherwise it returns false, and leaves the line to `read_entry`, which takes
  /// twice as long.
  [[gnu::flatten]] bool read_plain_entry(std::ptrdiff_t after) {
    const std::string_view text = scanner_.rest();
    const char* at = text.data();
    const char* const end = at + text.size();
    const auto take = [&](char wanted) {
      const char* const first = at;
      while (at < end && *at == wanted) ++at;
      return at > first;
    };
    const auto index = [&](std::int64_t most, std::int64_t& value) {
      for (; at < end && *at >= '0' && *at <= '9' && value <= most; ++at) value = 10 * value + (*at - '0');
      return value >= 1 && value <= most;
    };
    const auto number = [&](double& value) {
      if (!take(' ')) return false;
      const auto [next, error] = std::from_chars(at, end, value);
      at = next;
      return error == std::errc();
    };
    std::int64_t row = 0;
    std::int64_t column = 0;
    double real = 1;
    double imaginary = 0;
    take('\r');
    if (is_vector_ || !take('\n') || end - at <= after) return false;
    take(' ');
    if (!index(matrix_.rows, row) || !take(' ') || !index(matrix_.cols, column) ||
        (field_ != Field::pattern && !number(real)) || (matrix_.is_complex && !number(imaginary)) ||
        at == end || (*at != '\n' && *at != '\r') || (symmetry_ == Symmetry::skew && row == column))
      return false;
    add(row - 1, column - 1, real, imaginary);
    scanner_.skip(at - text.data());
    return true;
  }

  void read_entry() {
    const std::int64_t row = scanner_.integer("a row index", 1, matrix_.rows) - 1;
    const std::int64_t column =
        is_vector_ ? 0 : scanner_.integer(on_this_line("a column index"), 1, matrix_.cols) - 1;
    read_value(row, column);
    end_line(field_ == Field::pattern ? "the indices of a pattern's entry" : "the entry");
  }

  void read_array() {
    std::int64_t on_line = 0;
    for (std::int64_t column = 0; column < matrix_.cols && count_ > 0; ++column) {
      const std::int64_t first =
          symmetry_ == Symmetry::general ? 0 : column + (symmetry_ == Symmetry::skew ? 1 : 0);
      for (std::int64_t row = first; row < matrix_.rows; ++row) {
        begin_entry();
        read_value(row, column);
        ++on_line;
        const bool ends_line = scanner_.at_line_end();
        const bool is_like_a_row =
            symmetry_ == Symmetry::general
                ? ends_line && on_line > 1 && on_line == matrix_.cols && matrix_.rows > 1
                : !ends_line && row + 1 == matrix_.rows && entries_left() > 0;
        if (is_like_a_row)
          scanner_.fail(
              "this looks like a row of the matrix, but an array lists its columns in turn; "
              "put one entry on each line");
        if (ends_line) on_line = 0;
      }
    }
  }

  std::int64_t entries_left() const { return count_ - std::ssize(matrix_.columns); }

  void begin_entry() {
    if (scanner_.at_end())
      scanner_.fail("the file ends after {} of the {} entries that it declares", matrix_.columns.size(),
                    count_);
  }

  void read_value(std::int64_t row, std::int64_t column) {
    const double real = field_ == Field::pattern ? 1 : scanner_.real(on_this_line("a value"));
    const double imaginary = matrix_.is_complex ? scanner_.real(on_this_line("an imaginary part")) : 0;
    if (symmetry_ == Symmetry::skew && row == column && (real != 0 || imaginary != 0))
      scanner_.fail("the diagonal of a skew-symmetric matrix must be zero");
    add(row, column, real, imaginary);
  }

  void add(std::int64_t row, std::int64_t column, double real, double imaginary) {
    matrix_.row_indices.push_back(static_cast<std::int32_t>(row));
    matrix_.columns.push_back(static_cast<std::int32_t>(column));
    matrix_.values.push_back(real);
    if (matrix_.is_complex) matrix_.values.push_back(imaginary);
  }

  std::string_view on_this_line(std::string_view what) {
    if (scanner_.at_line_end()) scanner_.fail("the line ends where {} should be", what);
    return what;
  }

  void end_line(std::string_view what) {
    if (!scanner_.at_line_end()) scanner_.fail("unexpected {} after {}", quote(scanner_.word("")), what);
  }

  [[gnu::flatten]] void mirror() {
    check_one_triangle(file_->path(), matrix_.row_indices, matrix_.columns);
    const double real_sign = symmetry_ == Symmetry::skew ? -1 : 1;
    const double imaginary_sign = symmetry_ == Symmetry::symmetric ? 1 : -1;
    const std::size_t parts = matrix_.is_complex ? 2 : 1;
    for (std::size_t i = 0, listed = matrix_.columns.size(); i < listed; ++i) {
      if (matrix_.row_indices[i] == matrix_.columns[i]) continue;
      add(matrix_.columns[i], matrix_.row_indices[i], real_sign * matrix_.values[i * parts],
          imaginary_sign * matrix_.values[i * parts + parts - 1]);
    }
  }

  const TextFile* file_;
  Scanner scanner_;
  bool is_vector_ = false;
  bool is_dense_ = false;
  Field field_ = Field::real;
  Symmetry symmetry_ = Symmetry::general;
  std::int64_t count_ = 0;
  MatrixMarket matrix_;
};

}  // namespace

bool is_matrix_market(const std::filesystem::path& path, std::string_view beginning) {
  return signature_length(beginning) > 0 || extension_of(path) == ".mtx";
}

MatrixMarket read_matrix_market(const TextFile& file, int threads) {
  return MatrixReader(file).read(threads);
}

MatrixMarketPart read_matrix_market_part(const TextFile& file, int part, int parts) {
  return MatrixReader(file).read_part(part, parts);
}

void check_one_triangle(const std::filesystem::path& path, std::span<const std::int32_t> rows,
                        std::span<const std::int32_t> columns) {
  if (std::ranges::equal(rows, columns, std::greater_equal()) ||
      std::ranges::equal(rows, columns, std::less_equal()))
    return;
  std::vector<std::pair<std::int32_t, std::int32_t>> above;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] < columns[i]) above.emplace_back(columns[i], rows[i]);
  }
  std::ranges::sort(above);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] > columns[i] && std::ranges::binary_search(above, std::pair(rows[i], columns[i]))) {
      fail(
          "{0}: line 1: the banner declares a symmetry, but both ({1}, {2}) and ({2}, {1}) are listed; "
          "list one triangle, or declare the matrix general",
          path.string(), rows[i] + 1, columns[i] + 1);
    }
  }
}

Numbers read_dense_matrix_market(const TextFile& file) {
  const MatrixMarket matrix = read_matrix_market(file);
  const int parts = matrix.is_complex ? 2 : 1;
  const std::int64_t unlisted = limits::kUnlistedNumbers / parts;
  if (matrix.rows * matrix.cols - std::ssize(file.text()) > unlisted) {
    fail("{}: {}x{} is past the limit of {} entries that a file may leave unlisted; save it as an array",
         file.path().string(), matrix.rows, matrix.cols, unlisted);
  }
  Shape shape = {matrix.rows};
  if (matrix.cols != 1) shape.push_back(matrix.cols);
  if (matrix.is_complex) shape.push_back(2);
  const Array array =
      with_context([&] { return file.path().string(); }, [&] { return Array::zeros(DType::float64, shape); });
  const std::span<double> dense = array.mutable_values<double>();
  for (std::size_t i = 0; i < matrix.values.size(); ++i)
    dense[(matrix.row_indices[i / parts] * matrix.cols + matrix.columns[i / parts]) * parts + i % parts] +=
        matrix.values[i];
  return {array, matrix.is_complex};
}

}  // namespace plait::formats
