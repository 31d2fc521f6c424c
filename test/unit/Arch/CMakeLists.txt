sn_add_unit_test(ArchTest SOURCES ArchTest.cpp LINK SNArch)
