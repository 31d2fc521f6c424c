sn_add_unit_test(MappingTest SOURCES MappingTest.cpp LINK SNMappingSolvers)
