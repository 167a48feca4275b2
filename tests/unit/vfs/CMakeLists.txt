quorumfs_test(vfs SOURCES vfs_test.cpp USES qfs_vfs)
