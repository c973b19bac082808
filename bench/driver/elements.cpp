#include "bench/driver/elements.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon::driver {
namespace {

enum class Reduction { sum, product, least, most };

/// A narrow float, for the small whole numbers of the test data alone.
template <typename Bits, int kExponentBits, int kFractionBits>
struct NarrowFloat {
  static constexpr int kShift = 23 - kFractionBits;
  static constexpr std::uint32_t kRebias = (128 - (1U << (kExponentBits - 1))) << 23;
  /// Every whole number up to this is exact.
  static constexpr int kExact = 2 << kFractionBits;

  explicit NarrowFloat(float value)
      : bits(value == 0 ? 0 : static_cast<Bits>((std::bit_cast<std::uint32_t>(value) - kRebias) >> kShift)) {}
  operator float() const {
    return bits == 0 ? 0 : std::bit_cast<float>((std::uint32_t{bits} << kShift) + kRebias);
  }

  Bits bits;
};

template <typename T, Reduction R>
struct Arithmetic {
  static T combine(T a, T b) {
    if constexpr (R == Reduction::sum) return static_cast<T>(a + b);
    if constexpr (R == Reduction::product) return static_cast<T>(a * b);
    return R == Reduction::least ? std::min(a, b) : std::max(a, b);
  }

  static T value(int rank, std::size_t index, std::uint32_t salt) {
    // Few ranks hold a factor above 1, so that products stay exact.
    if (R == Reduction::product && static_cast<std::size_t>(rank) != index % 8) return static_cast<T>(1);
    const std::uint64_t mixed =
        (index + (std::uint64_t{salt} << 44) + 1) * (2 * rank + 1) * 0x9e3779b97f4a7c15;
    if constexpr (std::is_class_v<T>) {
      // Only two ranks add to each element of a sum.
      const bool adds = R != Reduction::sum || (rank < 8 && (rank + index) % 8 < 2);
      return T(adds ? static_cast<float>(1 + (mixed >> 58) % (T::kExact / 2)) : 0);
    } else {
      return static_cast<T>(1 + (mixed >> 58));
    }
  }

  static T expected(std::size_t index, const Elements::Pattern& pattern) {
    T result = value(pattern.first_rank, pattern.offset + index, pattern.salt);
    for (int rank = 1; rank < pattern.count; ++rank) {
      result = combine(result, value(pattern.first_rank + rank, pattern.offset + index, pattern.salt));
    }
    return result;
  }

  static void reduce(const std::byte* a, const std::byte* b, std::byte* result, std::size_t count) {
    const auto* left = reinterpret_cast<const T*>(a);
    std::transform(left, left + count, reinterpret_cast<const T*>(b), reinterpret_cast<T*>(result),
                   [](T x, T y) { return combine(x, y); });
  }

  static void fill(std::byte* data, std::size_t count, Elements::Pattern pattern) {
    for (std::size_t i = 0; i < count; ++i) reinterpret_cast<T*>(data)[i] = expected(i, pattern);
  }

  static std::size_t count_wrong(const std::byte* data, std::size_t count, Elements::Pattern pattern) {
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < count; ++i)
      wrong += reinterpret_cast<const T*>(data)[i] != expected(i, pattern);
    return wrong;
  }

  static Elements elements() { return {"", "", sizeof(T), reduce, fill, count_wrong}; }
};

template <typename T>
std::map<std::string, Elements> reductions_of() {
  return {{"sum", Arithmetic<T, Reduction::sum>::elements()},
          {"prod", Arithmetic<T, Reduction::product>::elements()},
          {"min", Arithmetic<T, Reduction::least>::elements()},
          {"max", Arithmetic<T, Reduction::most>::elements()}};
}

template <typename Value>
const Value& pick(const std::map<std::string, Value>& choices, const std::string& name,
                  const std::string& what) {
  if (const auto found = choices.find(lowercase(name)); found != choices.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  throw InputError("unknown " + what + " " + quote(name) + "; " + suggest(name, names));
}

}  // namespace

Elements Elements::named(const std::string& type, const std::string& reduction) {
  const std::map<std::string, std::map<std::string, Elements>> types{
      {"int8", reductions_of<std::int8_t>()},
      {"uint8", reductions_of<std::uint8_t>()},
      {"int32", reductions_of<std::int32_t>()},
      {"uint32", reductions_of<std::uint32_t>()},
      {"int64", reductions_of<std::int64_t>()},
      {"uint64", reductions_of<std::uint64_t>()},
      {"half", reductions_of<NarrowFloat<std::uint16_t, 5, 10>>()},
      {"bfloat16", reductions_of<NarrowFloat<std::uint16_t, 8, 7>>()},
      {"f8e4m3", reductions_of<NarrowFloat<std::uint8_t, 4, 3>>()},
      {"f8e5m2", reductions_of<NarrowFloat<std::uint8_t, 5, 2>>()},
      {"float", reductions_of<float>()},
      {"double", reductions_of<double>()}};
  Elements elements = pick(pick(types, type, "data type"), reduction, "reduction");
  elements.type = lowercase(type);
  elements.reduction = lowercase(reduction);
  return elements;
}

}  // namespace echelon::driver
