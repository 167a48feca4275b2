quorumfs_test(storage SOURCES storage_test.cpp USES qfs_memory_disk)
