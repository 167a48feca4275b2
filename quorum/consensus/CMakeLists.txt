quorumfs_library(consensus
  SOURCES election.cpp follower.cpp leader.cpp log.cpp membership.cpp messages.cpp node.cpp
  USES qfs_wire)
