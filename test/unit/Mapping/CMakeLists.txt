sn_add_unit_test(MappingTest SOURCES MappingTest.cpp LINK SNMappingSolvers)
sn_add_unit_test(SearchTest SOURCES SearchTest.cpp LINK SNMappingSolvers)
