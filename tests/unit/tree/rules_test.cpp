#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "quorum/tree/state.h"
#include "tests/unit/tree/requests.h"

namespace qfs::tree::testing {
namespace {

using namespace std::string_view_literals;
using enum wire::Error;
using wire::AclList;
using wire::Error;
using wire::Op;

AclList world(int32_t perms) { return {{perms, "world", "anyone"}}; }

class TreeRules : public ::testing::Test {
 protected:
  TreeRules() { tree_.open_session({7, 1000}); }

  Error run(const Request& request) {
    reply_.clear();
    return tree_.write(caller_, request.op, request.body, 500, &reply_);
  }
  Error read(Op op, std::string_view path) {
    reply_.clear();
    return tree_.read(caller_, op, path, reply_);
  }
  void given(const std::vector<Request>& requests) {
    for (const Request& request : requests) ASSERT_EQ(run(request), kOk) << request.body;
  }
  void expect(const std::vector<std::pair<Request, Error>>& cases) {
    for (size_t i = 0; i < cases.size(); ++i) {
      EXPECT_EQ(run(cases[i].first), cases[i].second) << "case " << i;
    }
  }
  bool stores(const char* scheme, const char* id) {
    return run(create("/s", "", 2, {{31, scheme, id}})) == kOk;
  }
  void set_quota(std::string_view limits) {
    given({create("/zookeeper/quota/q"), create("/zookeeper/quota/q/zookeeper_limits", limits),
           create("/zookeeper/quota/q/zookeeper_stats", "count=0,bytes=0")});
  }
  std::string_view usage() { return *tree_.data("/zookeeper/quota/q/zookeeper_stats"); }

  Tree tree_;
  Caller caller_{.session = 7};
  wire::Buffer reply_;
};

TEST_F(TreeRules, CreateChecksInOrder) {
  given({create("/a"), create("/shut", "", 0, world(1)), create("/e", "", 1)});
  expect({{create("x", "", 7, {}), kBadArguments},
          {create_ttl("x", 0), kUnimplemented},
          {create("x", "", 0, {}), kBadArguments},
          {create("/a\0b"sv, "", 0, {}), kBadArguments},
          {create("/no/x", "", 0, {}), kInvalidAcl},
          {create("/no/.."), kNoNode},
          {create("a/b"), kNoNode},
          {create("/a//b"), kNoNode},
          {create("/shut/.."), kNoAuth},
          {create("/e/.."), kBadArguments},
          {create("//a"), kBadArguments},
          {create("/a/"), kBadArguments},
          {create("/\xF0\x9F\x98\x80"), kBadArguments},
          {create("/"), kNodeExists},
          {create("/e/x"), kNoChildrenForEphemerals},
          {{Op::kCreate, create("/short").body.substr(0, 20)}, kMarshallingError},
          {create("/a/", "", 2), kOk}});
  EXPECT_EQ(reply_.view(), encode("/a/0000000000"sv));
  caller_.rules = {.extended_types = true, .refuse_ephemerals = true};
  expect({{create_ttl("/t", 0), kBadArguments},
          {create_ttl("/t", int64_t{1} << 40), kBadArguments},
          {create_ttl("/t", 5, 0), kBadArguments},
          {create("/t", "", 5), kBadArguments},
          {create("/t", "", 1), kEphemeralOnLocalSession},
          {create_ttl("/t", (int64_t{1} << 40) - 1), kOk}});
}

TEST_F(TreeRules, OtherRequestsCheckInOrder) {
  given({create("/a"), create("/a/b"), create("/shut", "", 0, world(0))});
  expect({{erase("a"), kBadArguments},
          {erase("/"), kBadArguments},
          {erase("/zookeeper/quota"), kBadArguments},
          {erase("/shut/no"), kNoAuth},
          {erase("/a/"), kNoNode},
          {erase("//a"), kNoNode},
          {erase("/a", -2), kBadVersion},
          {erase("/a"), kNotEmpty},
          {set_data("/a/", ""), kBadArguments},
          {set_data("/no", ""), kNoNode},
          {set_data("/shut", "", 5), kNoAuth},
          {set_data(kConfigPath, ""), kNoAuth},
          {set_acl("/no/", {}), kBadArguments},
          {set_acl("/no", {}), kInvalidAcl},
          {set_acl("/shut", world(1), 5), kNoAuth},
          {multi({set_acl("/a", world(1))}), kMarshallingError},
          {multi({create("/x", "", 9)}), kMarshallingError},
          {multi({{Op::kCreate, encode("/x"sv, -1, -1, 0)}}), kMarshallingError},
          {{Op::kMulti, encode(Op::kDelete, false, -1, "/a/b"sv, -1)}, kMarshallingError}});
  EXPECT_TRUE(tree_.stat("/a/b"));
  EXPECT_EQ(read(Op::kGetData, ""), kNoNode);
  EXPECT_EQ(read(Op::kGetData, "/a/"), kNoNode);
  EXPECT_EQ(read(Op::kGetData, "/\0"sv), kNoNode);
  EXPECT_EQ(read(Op::kExists, "/\0"sv), kBadArguments);
  EXPECT_EQ(read(Op::kExists, "/shut"), kNoAuth);
  EXPECT_TRUE(reply_.empty());
}

TEST_F(TreeRules, OnlyWithinMultiDoFlagsMakeAContainer) {
  given({create("/plain", "", 4), multi({create("/box", "", 4)}), create("/plain/x"),
         create("/box/x"), erase("/plain/x"), erase("/box/x")});
  EXPECT_EQ(tree_.lapsed_nodes(0, 9), std::vector<std::string>{"/box"});
}

TEST_F(TreeRules, AResumeFencesOffTheEarlierConnection) {
  const uint64_t digest = tree_.digest();
  EXPECT_EQ(tree_.resume_session(7, {1}, 2000), nullptr);
  ASSERT_NE(tree_.resume_session(7, {}, 2000), nullptr);
  EXPECT_EQ(tree_.digest(), digest);
  EXPECT_EQ(run(create("/a")), kSessionMoved);
  tree_ = load(snapshot_of(tree_)).value();
  EXPECT_EQ(tree_.session(7)->timeout_ms, 2000);
  caller_.generation = 1;
  given({create("/a1", "", 1), create("/b", "", 1)});
  reply_.clear();
  tree_.list_ephemerals(7, "/a", reply_);
  EXPECT_EQ(reply_.view(), encode(1, "/a1"sv));
  tree_.close_session(7);
  EXPECT_EQ(run(create("bad")), kSessionExpired);
  EXPECT_TRUE(tree_.changes().empty());
}

TEST_F(TreeRules, ValidatesAclIds) {
  for (const char* id : {"1.2.3.4", "10.0.0.0/8", "010.0.0.1/0", "::1", "fe80::/128"}) {
    EXPECT_TRUE(stores("ip", id)) << id;
  }
  for (const char* id : {"", "1.2.3", "1.2.3.4.5", "1.2.3.256", "1.2.3.4/33", "1.2.3.4/", "host",
                         "[::1]", "::/129", "::ffff:1.2.3.4"}) {
    EXPECT_FALSE(stores("ip", id)) << id;
  }
  EXPECT_TRUE(stores("digest", "u:h::"));
  for (const char* id : {"u", "u:", "u:h:x"}) EXPECT_FALSE(stores("digest", id)) << id;
  for (const char* scheme : {"world", "super", "auth", "other"}) EXPECT_FALSE(stores(scheme, "x"));
  caller_.rules = {.sasl_scheme = true, .x509_scheme = true};
  EXPECT_TRUE(stores("sasl", "zk/host@REALM"));
  EXPECT_TRUE(stores("x509", R"(CN=a\,b, O="c,d")"));
  EXPECT_FALSE(stores("sasl", "a@b@c"));
  EXPECT_FALSE(stores("x509", "CN=a,b"));
  caller_.rules = {.skip_acl = true};
  EXPECT_FALSE(stores("sasl", "zk/host@REALM"));  // Although the tree holds that very list.
}

TEST_F(TreeRules, MatchesAddressesByPrefix) {
  const auto lets_in = [](const char* network, const char* host) {
    return Grants({{1, "ip", network}}).permits({.identities = {{"ip", host}}}, 1);
  };
  EXPECT_TRUE(lets_in("10.1.2.128/25", "10.1.2.255"));
  EXPECT_FALSE(lets_in("10.1.2.128/25", "10.1.2.127"));
  EXPECT_TRUE(lets_in("0.0.0.0/0", "9.9.9.9"));
  EXPECT_FALSE(lets_in("0.0.0.0/0", "::1"));
  EXPECT_TRUE(lets_in("fe80::/10", "febf::1%eth0"));
  EXPECT_FALSE(lets_in("fe80::/10", "fec0::1"));
  EXPECT_TRUE(lets_in("0:0:0:0:0:0:0:1", "::1"));
}

TEST_F(TreeRules, ExpandsAuthAndHidesHashes) {
  const Caller stranger = caller_;
  caller_.identities = {{"ip", "127.0.0.1"}, {"digest", "u:hash"}};
  given({create("/a", "", 0, {{31, "auth", ""}, world(1)[0], {31, "auth", ""}})});
  EXPECT_EQ(*tree_.acl("/a"), (AclList{{31, "digest", "u:hash"}, world(1)[0]}));
  EXPECT_TRUE(tree_.hides_nothing_from(caller_));
  EXPECT_FALSE(tree_.hides_nothing_from(stranger));
  EXPECT_TRUE(tree_.hides_nothing_from({.identities = {{"super", ""}}}));

  caller_.identities.push_back({"digest", std::string(kMaxAuthBytesPerAcl, 'u') + ":h"});
  EXPECT_FALSE(stores("auth", ""));
  caller_ = stranger;
  ASSERT_EQ(read(Op::kGetAcl, "/a"), kOk);
  EXPECT_EQ(wire::Reader(reply_.view()).take<AclList>()[0].id, "u:x");
  given({erase("/a")});
  EXPECT_TRUE(tree_.hides_nothing_from(stranger));
}

TEST_F(TreeRules, CountsEachDistinctAuthOfARequestOnce) {
  caller_.identities = {{"digest", std::string(4000, 'u') + ":h"}};
  std::vector<Request> same;
  std::vector<Request> distinct;
  for (int32_t part = 0; part < 300; ++part) {
    same.push_back(create("/same-", "", 2, {{31, "auth", ""}}));
    distinct.push_back(create("/distinct-", "", 2, {{31 + 32 * part, "auth", ""}}));
  }
  const size_t before = tree_.totals().nodes;
  given({multi(distinct)});
  EXPECT_EQ(tree_.totals().nodes, before);
  given({multi(same), distinct.back()});
  EXPECT_EQ(tree_.totals().nodes, before + 301);
  caller_.identities = {{"digest", "other:h"}};
  given({create("/other", "", 0, {{31, "auth", ""}})});
  EXPECT_EQ(*tree_.acl("/other"), (AclList{{31, "digest", "other:h"}}));
}

TEST(Grants, AreTheUnionOfWhatEachEntryGives) {
  const std::vector<wire::Identity> ids{
      {"ip", "10.1.2.3"},   {"ip", "10.1.2.4"},  {"ip", "10.129.0.1"}, {"ip", "::1"},
      {"digest", "a:b"},    {"sasl", "a:b"},     {"digest", "c:d"},    {"ip", "10.1.2.0/30"},
      {"ip", "10.0.0.9/9"}, {"ip", "0.0.0.0/0"}, {"ip", "::/127"},     {"ip", "::/0"}};
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  for (int round = 0; round < 2000; ++round) {
    const Caller caller{.identities = {ids[random() % 4], ids[4 + random() % 3]}};
    const int32_t wanted = 1 << random() % 5;
    AclList acl;
    bool by_some_entry = false;
    for (auto left = random() % 8; left > 0; --left) {
      const auto& [scheme, id] = ids[random() % ids.size()];
      acl.push_back({static_cast<int32_t>(random() % 32), scheme, id});
      by_some_entry = Grants({acl.back()}).permits(caller, wanted) || by_some_entry;
    }
    ASSERT_EQ(Grants(acl).permits(caller, wanted), by_some_entry) << format_acl(acl);
  }
}

TEST_F(TreeRules, LimitsTheEphemeralsOfOneSession) {
  const std::string parent = '/' + std::string((1 << 20) - kBytesPerEphemeral - 12, 'p');
  given({create(parent)});
  given(std::vector(kMaxEphemeralBytesPerSession >> 20, create(parent + '/', "", 3)));
  tree_ = load(snapshot_of(tree_)).value();
  expect({{create("/one-more", "", 1), kQuotaExceeded},
          {create("/persistent"), kOk},
          {erase(parent + "/0000000000"), kOk},
          {create("/one-more", "", 1), kOk}});
  EXPECT_NE(tree_.take_quota_warning().find("limit on its ephemerals"), std::string::npos);
}

TEST_F(TreeRules, ASessionWithAnEphemeralQuotaEndsAlikeAfterASnapshot) {
  given({create("/q"), create("/zookeeper/quota/q"), create("/zookeeper/quota/q/zookeeper_stats"),
         create("/early-id"), create("/zookeeper/quota/q/zookeeper_limits", "count=9", 1),
         erase("/early-id"), create("/q/x", "", 1)});
  Tree loaded = load(snapshot_of(tree_)).value();
  tree_.close_session(7);
  loaded.close_session(7);
  EXPECT_EQ(loaded.digest(), tree_.digest());
}

TEST_F(TreeRules, KeepsQuotaUsageCurrent) {
  given({create("/q", "ab"), create("/q/a", "cde"), create("/quiet", "x")});
  set_quota("count=2,bytes=-1");
  EXPECT_EQ(usage(), "count=2,bytes=5");
  EXPECT_EQ(tree_.take_quota_warning(), "");
  caller_.rules.enforce_quota = true;
  given({set_data("/q", ""), create("/q/a/e", "1234", 1)});
  EXPECT_EQ(tree_.changes().size(), 2);
  EXPECT_EQ(tree_.take_quota_warning(), "/q exceeds its soft quota: count=3, limit=2");
  tree_ = load(snapshot_of(tree_)).value();
  given({multi({create("/q/b", "x"), check("/no")})});
  EXPECT_EQ(usage(), "count=3,bytes=7");
  tree_.close_session(7);
  EXPECT_EQ(usage(), "count=2,bytes=3");
  EXPECT_EQ(tree_.stat("/zookeeper/quota/q/zookeeper_stats")->version, 0);
}

TEST_F(TreeRules, EnforcesHardQuotasAlsoWithinAMulti) {
  given({create("/q")});
  set_quota("count=-1,bytes=-1=;byteHardLimit=4;countHardLimit=2");
  given({create("/q/a", "12345"), erase("/q/a")});
  caller_.rules.enforce_quota = true;
  given({multi({create("/q/a"), create("/q/b")})});
  EXPECT_EQ(reply_.view(), encode(-1, false, 0, 0, -1, false, -125, -125, wire::kMultiEnd));
  expect({{create("/q/a", "1234"), kOk},
          {create("/q/a"), kNodeExists},
          {create("/q/b"), kQuotaExceeded},
          {set_data("/q", "x", 9), kQuotaExceeded},
          {set_data("/q/a", "abcd"), kOk},
          {erase("/zookeeper/quota/q/zookeeper_limits"), kOk},
          {create("/q/b"), kOk}});
}

TEST_F(TreeRules, CountersAtTheirEnds) {
  Nodes& nodes = tree_.state().nodes;
  nodes.set_history(kRoot, {0, INT32_MAX - 1});
  nodes.set_data(kRoot, "", {0, 0, INT32_MAX});
  given({create("/n", "", 2), erase("/n2147483646")});
  expect({{create("/n", "", 2), kBadArguments}, {create("/plain"), kOk}, {set_data("/", ""), kOk}});
  EXPECT_EQ(tree_.stat("/")->version, INT32_MIN);
  tree_ = load(snapshot_of(tree_)).value();
  EXPECT_EQ(run(create("/n", "", 2)), kBadArguments);
}

TEST_F(TreeRules, ConfigChangesOnlyWithItsLines) {
  tree_.begin_epoch();
  tree_.set_config("server.1=a\n", 0);
  EXPECT_EQ(tree_.changes().size(), 1);
  tree_.begin_epoch();
  tree_.set_config("server.1=a\n", 0);
  EXPECT_TRUE(tree_.changes().empty());
  EXPECT_EQ(tree_.data(kConfigPath), "server.1=a\nversion=100000000");
  EXPECT_EQ(tree_.stat(kConfigPath)->version, -1);
  tree_.set_config("", 0);
  EXPECT_EQ(tree_.data(kConfigPath), "");
}

TEST_F(TreeRules, MultiReadFailsPartByPartAndIsBounded) {
  const auto get = [](std::string_view path) { return Request{Op::kGetData, encode(path, false)}; };
  const auto ask = [&](const std::vector<Request>& parts) {
    reply_.clear();
    return tree_.multi_read(caller_, multi(parts).body, reply_);
  };
  given({create("/a", "x"), create("/big", std::string(1 << 20, 'x'))});
  ASSERT_EQ(ask({get("/no"), get("/a")}), kOk);
  EXPECT_EQ(reply_.view(), encode(-1, false, -101, -101, Op::kGetData, false, 0, "x"sv,
                                  *tree_.stat("/a"), wire::kMultiEnd));
  EXPECT_EQ(ask({get("/a"), erase("/a")}), kMarshallingError);
  EXPECT_EQ(ask(std::vector(1000, get("/big"))), kBadArguments);
  EXPECT_TRUE(reply_.empty());
}

TEST_F(TreeRules, SnapshotChunksGrowWhileWritesOutrunThem) {
  constexpr size_t kChunk = 1000;
  const auto path = [](int number) { return "/" + std::to_string(number); };
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(run(create(path(i), std::string(100, 'v'))), kOk);
  tree_.begin_snapshot();
  EXPECT_LT(tree_.next_snapshot_chunk(kChunk).size(), 2 * kChunk);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(run(set_data(path(i), "")), kOk);
  EXPECT_EQ(tree_.next_snapshot_chunk(kChunk).size() / kChunk, 32);
}

TEST_F(TreeRules, RefusesSnapshotsThatAreCutOrAltered) {
  given({create("/a", "data"), create("/a/e", std::nullopt, 1), set_data("/a", "x")});
  const std::string whole = snapshot_of(tree_)[0];
  EXPECT_FALSE(load({whole, whole, ""}));
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_FALSE(load({whole.substr(0, at), ""})) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string altered = whole;
      altered[at] = static_cast<char>(altered[at] ^ 1 << bit);
      // The digest leaves out the zxid and the timeouts; the file's checksum covers those.
      if (const auto tree = load({altered, ""})) {
        EXPECT_EQ(tree->stat("/a"), tree_.stat("/a"));
        EXPECT_EQ(tree->data("/a"), "x");
      }
    }
  }
}

// Snapshots on disk carry a digest, so neither it nor the format may drift.
TEST_F(TreeRules, TheSnapshotFormatIsFrozen) {
  given({create("/a", "data"), create("/a/e", std::nullopt, 1), set_data("/a", "x")});
  std::string hex;
  const std::string whole = snapshot_of(tree_)[0];
  for (const uint8_t byte : whole)
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  EXPECT_EQ(hex,
            "0101040207e807001000000000000000000000000000000000031b000000010000001f00000005776f726c"
            "6400000006616e796f6e651900010000040100000000001101010000097a6f6f6b656570657200031b0000"
            "00010000000100000005776f726c6400000006616e796f6e6518020200000000ffffffff0f000006636f6e"
            "6669670010020100000571756f7461001d010104e8070400010201000000016101781a0301020000000001"
            "0701650406adc8b0c08c8a9ab3ca01");
}

TEST_F(TreeRules, AParentThatWasJustLookedUpIsGoneWhenItIsDeleted) {
  tree_.open_session({8, 1000});
  caller_.session = 8;
  given({create("/e", "", 1)});
  EXPECT_EQ(read(Op::kExists, "/e/x"), kNoNode);
  tree_.close_session(8);  // It looks up no path.
  caller_.session = 7;
  EXPECT_EQ(run(create("/e/x")), kNoNode);

  given({multi({create("/b"), create("/b/x"), create("/b/x")})});  // Nor does the undoing.
  EXPECT_EQ(run(create("/b/x")), kNoNode);
}

TEST_F(TreeRules, TakesAVeryDeepTree) {
  constexpr int kDepth = 200'000;
  State& state = tree_.state();
  std::string path;
  state.nodes.begin_loading();
  const AclId acl = state.nodes.acls().intern(wire::open_acl());
  for (NodeId id = kRoot; path.size() < 2 * kDepth; path += "/d") {
    id = state.nodes.insert(id, new_node("d", "", acl, 1, 1));
  }
  tree_ = load(snapshot_of(tree_)).value();
  tree_.begin_snapshot();
  given({create(path + "/e", "", 1)});
  ASSERT_EQ(read(Op::kGetAllChildrenNumber, "/d"), kOk);
  EXPECT_EQ(reply_.view(), encode(kDepth));
  tree_.close_session(7);
  EXPECT_EQ(tree_.changes()[1].path, path);
}

TEST_F(TreeRules, SurvivesChurnAmongManySiblings) {
  std::vector<int> numbers(30'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto path = [](int number) { return "/" + std::to_string(number); };
  const auto value = [](int number, int round) {
    return std::string((number * 7 + round * 131) % 300, 'v') + std::to_string(number);
  };
  std::mt19937 random(1);
  for (const int number : numbers) ASSERT_EQ(run(create(path(number), value(number, 0))), kOk);
  std::ranges::shuffle(numbers, random);
  for (const int number : numbers) ASSERT_EQ(run(set_data(path(number), value(number, 1))), kOk);
  std::ranges::shuffle(numbers, random);
  for (const int number : numbers) {
    ASSERT_EQ(tree_.data(path(number)), value(number, 1));
    ASSERT_EQ(run(erase(path(number))), kOk);
  }
  EXPECT_EQ(tree_.totals().nodes, 4);
}

}  // namespace
}  // namespace qfs::tree::testing
