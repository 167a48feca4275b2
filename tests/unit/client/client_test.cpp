#include "protocol/client/client.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <set>

#include "protocol/client/lock.h"
#include "tests/unit/client/scripted_server.h"

namespace qfs::client {
namespace {

using namespace std::string_view_literals;
using wire::EventType;
using wire::Op;
using Lines = std::vector<std::string>;
constexpr Error kOk = Error::kOk;

TEST(ConnectString, TakesNamesAddressesAndAChroot) {
  const auto options = parse_connect_string(" a, b:1 ,[::1]:2,[::2],/x/y/");
  ASSERT_TRUE(options) << options.error();
  EXPECT_EQ(options->servers,
            (std::vector<Address>{{"a", 2181}, {"b", 1}, {"::1", 2}, {"::2", 2181}}));
  EXPECT_EQ(options->chroot, "/x/y");
  EXPECT_EQ(parse_connect_string("a/")->chroot, "");
  for (const char* bad :
       {"", "/x", "a:0", "a:65536", "a:", "a:1x", "::1", "[::1", "[::1]2", "a//", "a/.."}) {
    EXPECT_FALSE(parse_connect_string(bad)) << bad;
  }
}

class ClientTest : public testing::Test {
 protected:
  void start(Options options = {}) {
    if (options.servers.empty()) options.servers = {server_.address()};
    options.session_timeout = std::chrono::minutes(10);
    options.shuffle_servers = false;
    client_.emplace(loop_.context(), std::move(options));
    client_->listen(
        {[this](State state) { heard_.emplace_back(name_of(state)); },
         [this](const Event& event) { heard_.push_back(fmt::format("event {}", event.path)); }});
  }

  template <class Operation>
  void submit(const Operation& operation) {
    client_->submit(operation, [this, path = operation.path](const auto& reply) {
      heard_.push_back(fmt::format("{} {}", path, wire::describe(reply ? kOk : reply.error())));
    });
  }

  void expect(const Lines& lines) {
    await(loop_, [&] { return heard_.size() >= lines.size(); });
    EXPECT_EQ(std::exchange(heard_, {}), lines);
  }

  static std::string path_in(const ScriptedServer::Request& request) {
    return wire::Reader(request.body).take<std::string>();
  }

  Loop loop_;
  ScriptedServer server_{loop_};
  std::optional<Client> client_;
  Lines heard_;
};

TEST_F(ClientTest, RepliesEventsAndRefusalsKeepTheirOrder) {
  start({.chroot = "/app"});
  submit(Exists{"/"});
  submit(Exists{"escape"});
  submit(Delete{"/b"});
  server_.greet();
  EXPECT_EQ(path_in(server_.answer(5, kOk, Stat{})), "/app");
  server_.notify(EventType::kDeleted, "/app/b");
  EXPECT_EQ(path_in(server_.answer(6, Error::kNoNode)), "/app/b");
  expect({"connected", "/ ok", "escape bad arguments", "event /b", "/b node does not exist"});
  EXPECT_EQ(client_->last_zxid(), 6);
}

TEST_F(ClientTest, ARequestInFlightFailsAndIsNotSentAgain) {
  start({.credentials = {{{"digest", "a:b"}}}});
  server_.greet();
  server_.answer(0, kOk);
  submit(Sync{"/first"});
  submit(Delete{"/lost"});
  server_.answer(9, kOk, "/first"sv);
  server_.next();
  server_.hang_up();
  expect({"connected", "/first ok", "disconnected", "/lost connection lost"});

  submit(Delete{"/later"});
  const auto resumed = server_.greet();
  EXPECT_EQ(resumed.session_id, ScriptedServer::kSession);
  EXPECT_EQ(resumed.last_zxid_seen, 9);
  EXPECT_EQ(server_.answer(0, kOk).header.op, Op::kAuth);
  EXPECT_EQ(path_in(server_.answer(10, kOk)), "/later");
  expect({"connected", "/later ok"});
}

TEST_F(ClientTest, WatchesAreRestoredInPiecesFromTheSameZxid) {
  start();
  server_.greet();
  std::set<std::string> wanted;
  for (int number = 0; number < 40; ++number) {
    const std::string path = fmt::format("/{:05000}", number);
    wanted.insert(path);
    client_->submit(Exists{path, true}, {});
    server_.answer(7, Error::kNoNode);
  }
  server_.notify(EventType::kCreated, wanted.extract(wanted.begin()).value());
  submit(GetData{"/never-set", true});
  server_.answer(7, Error::kNoNode);
  await(loop_, [&] { return heard_.size() == 3; });
  heard_.clear();

  // The first restoration is cut short, after a reply with a later zxid.
  server_.greet();
  server_.answer(8, kOk);
  server_.next();
  server_.greet();
  std::set<std::string> restored;
  for (int piece = 0; piece < 2; ++piece) {
    const std::string body = server_.answer(8, kOk).body;
    const auto watches = wire::Reader(body).take<wire::SetWatchesRequest>();
    EXPECT_EQ(watches.relative_zxid, 7);
    EXPECT_TRUE(watches.data.empty());
    for (const std::string_view path : watches.exist) restored.emplace(path);
  }
  expect({"disconnected", "connected"});
  EXPECT_TRUE(restored == wanted);
}

TEST_F(ClientTest, AnExpiredSessionStaysEndedUntilRenewed) {
  start();
  server_.greet();
  submit(AddWatch{"/w"});
  server_.answer(1, kOk, 0);
  expect({"connected", "/w ok"});
  server_.greet(0);
  expect({"disconnected", "expired"});
  submit(Delete{"/a"});
  expect({"/a session expired"});
  client_->renew_session();
  EXPECT_EQ(server_.greet().session_id, 0);
  expect({"connected"});
}

TEST_F(ClientTest, ASilentServerIsLeftForTheNext) {
  ScriptedServer other(loop_);
  start({{server_.address(), other.address()}});
  server_.greet(300);
  EXPECT_EQ(other.greet().session_id, ScriptedServer::kSession);
  expect({"connected", "disconnected", "connected"});
  EXPECT_EQ(client_->server(), to_string(other.address()));
}

TEST_F(ClientTest, AReadOnlyServerIsLeftForOneWithAQuorum) {
  ScriptedServer other(loop_);
  start({.servers = {server_.address(), other.address()}, .allow_read_only = true});
  server_.greet(600'000, true);
  other.accept_connection();
  EXPECT_EQ(other.read(4), "isro");
  other.write("rw");
  EXPECT_EQ(other.greet().session_id, 0);
  expect({"read-only", "disconnected", "connected"});
}

TEST_F(ClientTest, NonsenseEndsTheConnection) {
  start();
  server_.greet();
  submit(GetData{"/short"});
  submit(Delete{"/misnumbered"});
  server_.answer(1, kOk, 1000);
  server_.send(wire::ReplyHeader{12345});
  expect({"connected", "/short malformed request", "disconnected", "/misnumbered connection lost"});
}

TEST_F(ClientTest, MultisAreDecodedPartByPart) {
  start({.chroot = "/app"});
  server_.greet();
  std::vector<MultiResult> results;
  const Multi multi{{Create{"/a"}, Check{"/b"}, SetData{"/c"}}};
  for (int times = 0; times < 2; ++times) {
    client_->submit(multi,
                    [&](const Result<MultiResult>& result) { results.push_back(result.value()); });
  }
  std::optional<MultiRead::Reply> read;
  client_->submit(MultiRead{{GetData{"/a"}, GetChildren{"/b"}}},
                  [&](auto reply) { read = reply.value(); });
  using Part = wire::MultiHeader;
  server_.answer(1, kOk, Part{Op::kCreate2}, "/app/a"sv, Stat{1}, Part{Op::kCheck},
                 Part{Op::kSetData}, Stat{2}, wire::kMultiEnd);
  server_.answer(1, kOk, Part{}, kOk, Part{}, Error::kBadVersion, Part{},
                 Error::kRuntimeInconsistency, wire::kMultiEnd);
  server_.answer(1, kOk, Part{}, Error::kNoNode, Part{Op::kGetChildren}, Lines{"x"},
                 wire::kMultiEnd);
  await(loop_, [&] { return read.has_value(); });
  EXPECT_EQ(results[0].parts.at(0).path, "/a");
  EXPECT_EQ(results[0].parts.at(2).stat.czxid, 2);
  EXPECT_EQ(results[1].error, Error::kBadVersion);
  EXPECT_EQ(results[1].failed_part, 1);
  EXPECT_EQ(read->at(0).error(), Error::kNoNode);
  EXPECT_EQ(std::get<Children>(read->at(1).value()).names, Lines{"x"});
}

TEST_F(ClientTest, ACallbackMayDestroyTheClient) {
  start();
  server_.greet();
  client_->submit(Delete{"/a"}, [&](Result<Done>) { client_.reset(); });
  submit(Delete{"/b"});
  server_.answer(1, kOk);
  server_.answer(2, kOk);
  await(loop_, [&] { return !client_; });
  expect({"connected"});
}

TEST_F(ClientTest, ALockFindsTheNodeWhoseCreationWentUnanswered) {
  start();
  server_.greet();
  Lock lock(*client_, "/l", "", {.on_acquired = [&] { heard_.emplace_back("acquired"); }});
  const std::string node = path_in(server_.next()) + "0000000007";
  server_.greet();
  EXPECT_EQ(server_.answer(1, kOk, "/l"sv).header.op, Op::kSync);
  server_.answer(1, kOk, Lines{"data", node.substr(3), "a-0000000009"}, Stat{});
  EXPECT_EQ(path_in(server_.answer(1, kOk, ""sv, Stat{.czxid = 42})), node);
  const auto renewal = server_.next();
  EXPECT_FALSE(lock.held());
  server_.send(wire::ReplyHeader{renewal.header.xid}, wire::MultiHeader{Op::kCheck},
               wire::kMultiEnd);
  expect({"connected", "disconnected", "connected", "acquired"});
  EXPECT_TRUE(lock.held());
  EXPECT_EQ(lock.fence(), 42);
}

}  // namespace
}  // namespace qfs::client
