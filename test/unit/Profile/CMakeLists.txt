sn_add_unit_test(ProfileTests SOURCES ProfileTest.cpp LINK SNProfile)
