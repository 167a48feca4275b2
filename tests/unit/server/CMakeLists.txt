quorumfs_test(server SOURCES server_test.cpp USES qfs_server)
