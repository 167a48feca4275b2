quorumfs_test(client SOURCES client_test.cpp USES qfs_client)
