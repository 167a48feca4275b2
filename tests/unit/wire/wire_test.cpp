#include <gtest/gtest.h>

#include "protocol/wire/path.h"
#include "protocol/wire/records.h"

namespace qfs::wire {
namespace {

using namespace std::string_view_literals;

TEST(Codec, EncodesAsZooKeeperDoes) {
  Buffer out;
  Writer(out).frame(RequestHeader{7, Op::kSetData}, SetDataRequest{"/a", std::nullopt, 2});
  EXPECT_EQ(out.view(), "\0\0\0\x16\0\0\0\7\0\0\0\5\0\0\0\2/a\xff\xff\xff\xff\0\0\0\2"sv);
}

TEST(Codec, KeepsNullAndEmptyDataApart) {
  Buffer out;
  Writer(out).write(Data(), Data(""));
  Reader in(out.view());
  EXPECT_EQ(in.take<Data>(), std::nullopt);
  EXPECT_EQ(in.take<Data>(), Data(""));
}

TEST(Codec, RoundTripsAStat) {
  const Stat stat{1, 2, 3, 4, 5, 6, 7, -8, 9, 10, 11};
  Buffer out;
  Writer(out).write(stat);
  Reader in(out.view());
  EXPECT_EQ(in.take<Stat>(), stat);
  EXPECT_TRUE(in.ok() && in.rest().empty());
}

TEST(Codec, RefusesEveryTruncation) {
  Buffer out;
  Writer(out).write(CreateRequest{"/a", "data", open_acl(), CreateMode::kEphemeral});
  CreateRequest request;
  for (size_t size = 0; size < out.size(); ++size) {
    EXPECT_FALSE(Reader(out.view().substr(0, size)).read(request)) << size;
  }
  EXPECT_TRUE(Reader(out.view()).read(request));
}

TEST(Codec, FindsFrames) {
  EXPECT_EQ(peek_frame("\0\0\0\2abc"sv, 2).payload, "ab");
  EXPECT_EQ(peek_frame("\0\0\0\2a"sv, 2).state, Frame::State::kPartial);
  EXPECT_EQ(peek_frame("\0\0\0\3abc"sv, 2).state, Frame::State::kTooLarge);
  EXPECT_EQ(peek_frame("\xff\xff\xff\xff"sv, 2).state, Frame::State::kTooLarge);
}

TEST(Path, FollowsZooKeepersRule) {
  for (const auto path : {"/", "/a", "/a/.b", "/a/...", "/\u00e9", "/\u65e5", "/a b"}) {
    EXPECT_TRUE(is_valid_path(path)) << path;
  }
  for (const auto path :
       {"", "a", "//", "/a/", "/a//b", "/.", "/a/..", "/\x01", "/\x7f", "/\xc2\x85", "/\ue000",
        "/\ufff0", "/\U0001F600", "/\xc3", "/\xc0\xaf", "/\xe0\x83\xa9"}) {
    EXPECT_FALSE(is_valid_path(path)) << path;
  }
}

TEST(Path, Splits) {
  EXPECT_EQ(parent_of("/a/b"), "/a");
  EXPECT_EQ(parent_of("/a"), "/");
  EXPECT_EQ(name_of("/a/b"), "b");
  EXPECT_EQ(child_path("/", "a"), "/a");
  EXPECT_TRUE(is_within("/a/b", "/a"));
  EXPECT_FALSE(is_within("/ab", "/a"));
}

TEST(Acl, RoundTripsItsTextForm) {
  const std::string text = "world:anyone:r,digest:app:c2Vj:cdrwa,x509:CN=a,O=b:rw,ip:::1:";
  const auto acl = parse_acl(text);
  ASSERT_TRUE(acl);
  EXPECT_EQ(acl->at(2), (Acl{perm::kRead | perm::kWrite, "x509", "CN=a,O=b"}));
  EXPECT_EQ(format_acl(*acl), text);
  for (const auto bad : {"", "world", "world:anyone", "world:anyone:rx", "world:anyone:r,"}) {
    EXPECT_FALSE(parse_acl(bad)) << bad;
  }
}

}  // namespace
}  // namespace qfs::wire
