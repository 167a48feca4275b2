#include <gtest/gtest.h>

#include "tests/unit/consensus/ensemble.h"

namespace qfs::consensus {
namespace {

constexpr int kLong = 100;  // Ticks: many election timeouts.

Ensemble three_led_by_3() {
  Ensemble ensemble(voters({1, 2, 3}));
  ensemble.start({1, 2, 3});
  EXPECT_EQ(ensemble.leader(), 3);
  return ensemble;
}

TEST(Election, ALoneVoterLeadsAtOnce) {
  Ensemble ensemble(voters({1}));
  ensemble.start({1});
  EXPECT_EQ(ensemble.leader(), 1);
}

TEST(Election, FiveStartedInTurnElectTheThird) {
  Ensemble ensemble(voters({1, 2, 3, 4, 5}));
  for (const MemberId id : {1, 2, 3, 4, 5}) {
    ensemble.start({id});
    ensemble.tick(kLong);
    EXPECT_EQ(ensemble[id].leader(), id < 3 ? kNobody : 3);
  }
  EXPECT_TRUE(ensemble[5].promises().whole);
}

TEST(Election, AClosedLinkElectsTheHighestIdWithoutATick) {
  Ensemble ensemble = three_led_by_3();
  ensemble.kill(3);
  EXPECT_EQ(ensemble.leader(), 2);
}

TEST(Election, TheMostCompleteLogBeatsTheHighestId) {
  Ensemble ensemble = three_led_by_3();
  ensemble.lost = {{3, 2}};
  ensemble.propose(3, "a");
  ensemble.kill(3);
  EXPECT_EQ(ensemble.leader(), 1);
  EXPECT_EQ(ensemble.committed(2), "a");
}

TEST(Election, ASilentLeaderIsReplacedAfterOneTimeout) {
  Ensemble ensemble = three_led_by_3();
  ensemble.paused = {3};
  ensemble.tick(Config().election_ticks);
  EXPECT_EQ(ensemble.leader(), 3);
  ensemble.tick(1);
  EXPECT_EQ(ensemble.leader(), 2);
}

TEST(Election, AMemberThatHearsNothingDisturbsNobody) {
  Ensemble ensemble = three_led_by_3();
  const Epoch epoch = ensemble[3].epoch();
  ensemble.lost = {{3, 2}};
  ensemble.tick(kLong);
  ensemble.lost = {};
  ensemble.tick(1);
  EXPECT_EQ(ensemble[2].leader(), 3);
  EXPECT_EQ(ensemble[3].epoch(), epoch);
}

TEST(Election, ALeaderThatHearsNobodyStepsDown) {
  Ensemble ensemble = three_led_by_3();
  ensemble.lost = {{1, 3}, {2, 3}};
  ensemble.tick(kLong);
  EXPECT_EQ(ensemble[3].leading(), nullptr);
  EXPECT_EQ(ensemble.leader(), 2);
}

TEST(Election, HandsOverToTheChosenMember) {
  Ensemble ensemble = three_led_by_3();
  ASSERT_TRUE(ensemble[3].hand_over(1));
  ensemble.settle();
  EXPECT_EQ(ensemble.leader(), 1);
}

TEST(Election, ALateStarterTakesOverWithoutATick) {
  Ensemble ensemble(voters({1, 2, 3}));
  ensemble.start({1, 2});
  ensemble.tick(kLong);
  ensemble.start({3});
  ensemble.kill(2);
  EXPECT_EQ(ensemble.leader(), 3);
}

TEST(Broadcast, CommitsOnlyWhatAMajorityHasSynced) {
  Ensemble ensemble = three_led_by_3();
  ensemble.stuck_disks = {1, 2};
  ensemble.propose(3, "a");
  ensemble.tick(kLong);
  EXPECT_EQ(ensemble.leader(), 3) << "a slow disk is not a dead peer";
  EXPECT_EQ(ensemble.committed(3), "");
  ensemble.stuck_disks = {1};
  ensemble.settle();
  EXPECT_EQ(ensemble.committed(3), "a");
}

TEST(Broadcast, ADeposedLeadersTailIsReplaced) {
  Ensemble ensemble = three_led_by_3();
  ensemble.propose(3, "a");
  ensemble.lost = {{3, 1}, {3, 2}};
  ensemble.propose(3, "x");
  ensemble.kill(3);
  ensemble.lost = {};
  ensemble.propose(2, "b");
  ensemble.start({3});
  EXPECT_EQ(ensemble.committed(3), "ab");
}

TEST(Barrier, ADeposedLeaderAnswersNone) {
  Ensemble ensemble = three_led_by_3();
  ensemble[1].request_barrier(1);
  ensemble.settle();
  EXPECT_EQ(ensemble[1].output().barriers.size(), 1);

  ensemble.paused = {3};
  ensemble.tick(kLong);
  ensemble.paused = {};
  ensemble[3].request_barrier(1);
  ensemble.tick(kLong);
  EXPECT_TRUE(ensemble[3].output().barriers.empty());
}

TEST(Wipe, AnEmptyMemberDoesNotElectOneThatLags) {
  Ensemble ensemble = three_led_by_3();
  ensemble.kill(1);
  ensemble.propose(3, "a");
  ensemble.kill(3);
  ensemble.kill(2);
  ensemble.wipe(2);
  ensemble.start({1, 2});
  ensemble.tick(kLong);
  EXPECT_EQ(ensemble.leader(), kNobody);
  ensemble.start({3});
  ensemble.tick(kLong);
  EXPECT_EQ(ensemble.committed(2), "a");
}

TEST(Wipe, EmptyMembersDoNotOutvoteHistory) {
  Ensemble ensemble = three_led_by_3();
  ensemble.propose(3, "a");
  for (const MemberId id : {2, 3}) {
    ensemble.kill(id);
    ensemble.wipe(id);
  }
  ensemble.start({2, 3});
  ensemble.tick(kLong);
  EXPECT_EQ(ensemble.leader(), kNobody);
}

TEST(Wipe, AnEmptyMemberDoesNotPropUpADeposedLeader) {
  Ensemble ensemble = three_led_by_3();
  ensemble.paused = {3};
  ensemble.tick(kLong);
  ensemble.propose(2, "a");
  ensemble.kill(1);
  ensemble.wipe(1);
  ensemble.paused = {2};
  ensemble.start({1});
  ensemble.propose(3, "x");
  EXPECT_EQ(ensemble.committed(3), "");
}

// Or two such voters could elect each other, should the founder die before they hold its log.
TEST(Wipe, AVoteForAFounderWithHistoryDoesNotMakeWhole) {
  Node node({.id = 2, .membership = {.members = voters({1, 2, 3})}}, {});
  node.peer_up(1);
  node.receive(1, {2, VoteRequest{.founding = true, .last = {1, 5}}});
  EXPECT_EQ(node.promises().voted_for, 1);
  EXPECT_FALSE(node.promises().whole);
}

TEST(Membership, AChangeNeedsBothMajoritiesAndEndsWithAHandOver) {
  Ensemble ensemble = three_led_by_3();
  ensemble.start({4, 5});
  ensemble.stuck_disks = {4, 5};
  ensemble[3].change_members(voters({1, 4, 5}));
  ensemble.propose(3, "a");
  EXPECT_EQ(ensemble.committed(3), "");
  ensemble.stuck_disks = {};
  ensemble.tick(1);
  EXPECT_EQ(ensemble.leader(), 5);
  for (const MemberId id : {1, 2, 3}) ensemble.kill(id);
  ensemble.propose(5, "b");
  EXPECT_EQ(ensemble.committed(4), "ab");
}

TEST(Membership, AnObserverFollowsAndDoesNotCount) {
  Ensemble ensemble({{1}, {2}, {3, false}});
  ensemble.start({1, 2, 3});
  ensemble.propose(2, "a");
  EXPECT_EQ(ensemble.committed(3), "a");
  ensemble.kill(1);
  ensemble.tick(kLong);
  EXPECT_EQ(ensemble.leader(), kNobody);
}

}  // namespace
}  // namespace qfs::consensus
