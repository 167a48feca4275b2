quorumfs_test(wire SOURCES wire_test.cpp USES qfs_wire)
