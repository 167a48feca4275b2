quorumfs_test(security SOURCES security_test.cpp USES qfs_security)
