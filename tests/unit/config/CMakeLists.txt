quorumfs_test(config SOURCES config_test.cpp USES qfs_config)
