#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "protocol/load/meter.h"
#include "protocol/load/nodes.h"

namespace qfs::load {
namespace {

TEST(Histogram, QuantilesAreAtMostOnePercentHigh) {
  std::mt19937_64 random(1);
  std::vector<int64_t> samples(10'000);
  Histogram histogram;
  for (int64_t& sample : samples) {
    const uint64_t shift = 20 + random() % 44;
    sample = static_cast<int64_t>(random() >> shift);
    histogram.add(std::chrono::nanoseconds(sample));
  }
  std::ranges::sort(samples);
  for (size_t rank = 625; rank <= samples.size(); rank += 625) {
    const int64_t exact = samples[rank - 1];
    const int64_t found = histogram.quantile(static_cast<double>(rank) / samples.size()).count();
    EXPECT_GE(found, exact);
    EXPECT_LE(found, exact + exact / 100);
  }
  EXPECT_EQ(histogram.largest().count(), samples.back());
}

TEST(Meter, CountsNothingDuringTheWarmUp) {
  const Options options{.warm_up = std::chrono::hours(1), .duration = std::chrono::hours(1)};
  const Time start = Clock::now();
  Meter meter("", options, Meter::Until::kTimeIsUp);
  meter.record(std::chrono::seconds(9));
  meter.tick(start + std::chrono::minutes(61));
  meter.record(std::chrono::seconds(1));
  meter.tick(start + std::chrono::minutes(120));
  EXPECT_TRUE(meter.wants_more());
  meter.tick(start + std::chrono::minutes(121));
  EXPECT_FALSE(meter.wants_more());
  EXPECT_EQ(meter.finish().operations, 1);
  EXPECT_EQ(meter.finish().slowest.count(), 1);
}

TEST(Template, GivesTheBytesOfTheCodec) {
  Nodes nodes("/root", {.parents = 1000}, 17, wire::open_acl());
  const Template create = Template::create(nodes);
  for (const uint32_t node : {0U, 9U, 0x01234567U, 0x89abcdefU, 0xffffffffU}) {
    std::string bytes(create.size(), '\0');
    create.write(bytes.data(), node, 3);
    const std::string path = fmt::format("/root/p-{:08x}/n-{:08x}", node % 1000, node);
    EXPECT_EQ(bytes, encode(wire::CreateRequest{path, nodes.value(node, 3), wire::open_acl()}));
    EXPECT_NE(nodes.value(node, 3), nodes.value(node, 4));
  }
}

}  // namespace
}  // namespace qfs::load
