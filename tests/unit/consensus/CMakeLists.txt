quorumfs_test(consensus SOURCES consensus_test.cpp USES qfs_consensus)
