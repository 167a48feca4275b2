#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <cmath>

#include "quorum/admin/facts.h"
#include "quorum/admin/pages.h"

namespace qfs::admin {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr double kMicrosecondsPerSecond = 1e6;

void add_facts(const Facts& facts, std::vector<MetricFamily>& families) {
  for (const Fact& fact : facts) {
    if (std::holds_alternative<std::string>(fact.value)) continue;
    const auto* whole = std::get_if<int64_t>(&fact.value);
    ClientMetric metric;
    metric.gauge.value = metric.counter.value =
        whole != nullptr ? static_cast<double>(*whole) : std::get<double>(fact.value);
    families.push_back({std::string(fact.name),
                        std::string(fact.help),
                        fact.kind == Fact::Kind::kCounter ? MetricType::Counter : MetricType::Gauge,
                        {metric}});
  }
}

ClientMetric histogram_of(const replica::Latencies& latencies,
                          std::vector<ClientMetric::Label> labels = {}) {
  ClientMetric metric{.label = std::move(labels)};
  metric.histogram.sample_count = latencies.count;
  metric.histogram.sample_sum = static_cast<double>(latencies.sum.count()) / kMicrosecondsPerSecond;
  uint64_t below = 0;
  for (int bucket = 0; const uint64_t count : latencies.buckets) {
    below += count;
    metric.histogram.bucket.push_back({below, std::ldexp(1.0, bucket++) / kMicrosecondsPerSecond});
  }
  metric.histogram.bucket.back().upper_bound = INFINITY;
  return metric;
}

}  // namespace

Page metrics_page(std::string_view path, Member& member) {
  if (path != "/metrics") return {404, "no such page\n"};
  const replica::Report report = member.replica().report();
  std::vector<MetricFamily> families;
  add_facts(monitored(member, report), families);
  add_facts(own_metrics(member, report), families);
  families.push_back({"quorumfs_request_duration_seconds",
                      "From reading a request to its reply.",
                      MetricType::Histogram,
                      {histogram_of(report.traffic.reads, {{"kind", "read"}}),
                       histogram_of(report.traffic.writes, {{"kind", "write"}})}});
  families.push_back({"quorumfs_log_sync_duration_seconds",
                      "Making one batch of the log durable.",
                      MetricType::Histogram,
                      {histogram_of(report.counters.log_syncs)}});
  const ClientMetric info{.label = {{"version", QUORUMFS_VERSION},
                                    {"id", std::to_string(member.config().replica.id)},
                                    {"mode", std::string(replica::name_of(report.mode))}},
                          .gauge = {1}};
  families.push_back({"quorumfs_info", "Its version, id and role.", MetricType::Gauge, {info}});
  return {200, prometheus::TextSerializer().Serialize(families),
          "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace qfs::admin
