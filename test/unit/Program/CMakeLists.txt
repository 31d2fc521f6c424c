sn_add_unit_test(PefTest SOURCES PefTest.cpp LINK SNProgram)
