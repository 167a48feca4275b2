quorumfs_test(load SOURCES load_test.cpp USES qfs_load)
