#include "base/units.h"

#include <gmock/gmock.h>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon {
namespace {

TEST(Units, SizesAreDecimalUnlessMarkedBinary) {
  for (const char* text : {"4MB", "4 MB", "4mb", "4M", "4000000", "4e6", "0.004GB", " 4000 kB "}) {
    EXPECT_EQ(parse_bytes(text).count, 4'000'000U) << text;
  }
  EXPECT_EQ(parse_bytes("1.5GiB").count, 3U << 29);
  EXPECT_EQ(parse_bytes("0").count, 0U);
}

TEST(Units, RatesTellBitsFromBytes) {
  for (const char* text :
       {"100Gbps", "100G", "100 Gb/s", "100gbit", "100GBPS", "12.5GB/s", "100000 Mbit/s"}) {
    EXPECT_DOUBLE_EQ(parse_rate(text).bits_per_second, 100e9) << text;
  }
  EXPECT_DOUBLE_EQ(parse_rate("1GiB/s").bytes_per_second(), 1 << 30);
}

TEST(Units, TimesNeedAUnit) {
  for (const char* text : {"1.5s", "1500 ms", "1500MS", "1.5e6us", "1500000\u00b5s"}) {
    EXPECT_DOUBLE_EQ(parse_time(text).count(), 1.5) << text;
  }
  EXPECT_EQ(parse_time("0").count(), 0);
  EXPECT_THROW(parse_time("5"), InputError);
}

TEST(Units, NonsenseIsRefused) {
  for (const char* text : {"", "MB", "-1MB", "1,5MB", "nan", "inf", "4 XB", "1e30", "4Mbit"}) {
    EXPECT_THROW(parse_bytes(text), InputError) << text;
  }
  for (const char* text : {"100", "0Gbps", "100GB", "100GB/S", "fast"})
    EXPECT_THROW(parse_rate(text), InputError) << text;
  for (const char* text : {"-1s", "1e9s", "3 days"}) EXPECT_THROW(parse_time(text), InputError) << text;
}

TEST(Units, PrintInTheUnitThatFits) {
  EXPECT_EQ(to_string(Bytes{1'500'000}), "1.5 MB");
  EXPECT_EQ(to_string(Seconds{0.99999999}), "1 s");
  EXPECT_EQ(to_string(Seconds{0.0125}), "12.5 ms");
  EXPECT_EQ(to_string(BitRate{2e8}), "200 Mbit/s");
}

TEST(Text, ControlCharactersCannotReachATerminal) { EXPECT_EQ(quote("a\x1b[2J\n"), "'a\\x1b[2J\\x0a'"); }

}  // namespace
}  // namespace echelon
