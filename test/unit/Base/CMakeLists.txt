sn_add_unit_test(BaseTest SOURCES FilesTest.cpp TextTest.cpp LINK SNCommandLine)
