// The cost of the tree's operations alone: `tree_bench [NODES]`. Times are this thread's CPU time.

#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <fstream>

#include "protocol/wire/check.h"
#include "protocol/wire/text.h"
#include "tests/unit/tree/requests.h"

namespace qfs::tree::testing {
namespace {

double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

double resident_mb() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize() / 1e6;
}

template <class Work>
void measure(const char* name, size_t count, Work work) {
  constexpr size_t kBatch = 128;
  const double start = cpu_seconds();
  double last = start;
  double slowest = 0;
  for (size_t done = 0; done < count;) {
    for (const size_t end = std::min(count, done + kBatch); done < end; ++done) work(done);
    const double before = std::exchange(last, cpu_seconds());
    slowest = std::max(slowest, last - before);
  }
  std::printf("%-34s %12.0f ns  slowest 128: %8.2f ms  resident: %5.0f MB\n", name,
              (last - start) * 1e9 / static_cast<double>(count), slowest * 1e3, resident_mb());
}

class Bench {
 public:
  explicit Bench(size_t nodes) : nodes_(nodes) {
    tree_.open_session({1, 1000});
    write(create("/bench"));
  }

  void run() {
    Request request = create(kPath, value_);
    measure("create", nodes_, [&](size_t i) { write(aim(request, i)); });
    request = set_data(kPath, value_);
    measure("setData, cached", kRepeats, [&](size_t i) { write(aim(request, i % 512)); });
    measure("getData, cached", kRepeats, [&](size_t i) { get(aim(request, i % 512)); });
    measure("setData, scattered", nodes_, [&](size_t i) { write(aim(request, scatter(i))); });
    measure("getData, scattered", nodes_, [&](size_t i) { get(aim(request, scatter(i))); });
    const Request ten = multi(std::vector(10, aim(request, 0)));
    measure("multi of 10 setData", kRepeats / 10, [&](size_t) { write(ten); });
    for (const size_t size : {300, 20, 100}) {
      request = set_data(kPath, std::string(size, 'x'));
      const std::string name = "setData, resized to " + std::to_string(size);
      measure(name.c_str(), nodes_, [&](size_t i) { write(aim(request, scatter(i))); });
    }
    snapshots();
    request = erase(kPath);
    measure("delete, scattered", nodes_, [&](size_t i) { write(aim(request, scatter(i))); });
    ephemerals();
  }

 private:
  static constexpr std::string_view kPath = "/bench/n0000000000";
  static constexpr size_t kRepeats = 2'000'000;

  size_t scatter(size_t i) const { return i * 2'654'435'761 % nodes_; }  // A prime.

  static const Request& aim(Request& request, size_t number) {
    char* digit = &request.body[sizeof(int32_t) + kPath.size()];
    for (int i = 0; i < 10; ++i, number >>= 4) *--digit = static_cast<char>('a' + (number & 15));
    return request;
  }

  void write(const Request& request) {
    reply_.clear();
    QFS_CHECK(tree_.write(caller_, request.op, request.body, 1, &reply_) == wire::Error::kOk);
  }
  void read(wire::Op op, std::string_view path) {
    reply_.clear();
    QFS_CHECK(tree_.read(caller_, op, path, reply_) == wire::Error::kOk);
  }
  void get(const Request& aimed) {
    read(wire::Op::kGetData, {&aimed.body[sizeof(int32_t)], kPath.size()});
  }

  void snapshots() {
    std::vector<std::string> chunks;
    measure("writing a snapshot", 1, [&](size_t) { chunks = snapshot_of(tree_); });
    tree_ = Tree();
    measure("loading it", 1, [&](size_t) { tree_ = load(chunks).value(); });
  }

  void ephemerals() {
    const Request request = create("/bench/member-", value_, 3);
    for (int i = 0; i < 1000; ++i) write(request);
    measure("getChildren of 1,000", 100'000,
            [&](size_t) { read(wire::Op::kGetChildren, "/bench"); });
    measure("the same, just changed", 1000, [&](size_t) {
      write(multi({create("/bench/x"), erase("/bench/x")}));
      read(wire::Op::kGetChildren, "/bench");
    });
    measure("create, ephemeral sequential", 99'000, [&](size_t) { write(request); });
    measure("closing 100,000 ephemerals", 1, [&](size_t) { tree_.close_session(1); });
  }

  const size_t nodes_;
  const std::string value_ = std::string(100, 'x');
  const Caller caller_{.session = 1};
  Tree tree_;
  wire::Buffer reply_;
};

}  // namespace
}  // namespace qfs::tree::testing

int main(int argc, char** argv) {
  const auto nodes = qfs::wire::parse_number<size_t>(argc > 1 ? argv[1] : "1000000");
  if (argc > 2 || !nodes || *nodes < 1000) {
    std::fputs("usage: tree_bench [NODES], with at least 1000\n", stderr);
    return 2;
  }
  qfs::tree::testing::Bench(*nodes).run();
}
