sn_add_unit_test(FusionTest SOURCES MatcherTest.cpp LINK SNFusionRules)
