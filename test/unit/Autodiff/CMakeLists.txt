sn_add_unit_test(PartialStepTest SOURCES PartialStepTest.cpp LINK SNDriver SNSession)
