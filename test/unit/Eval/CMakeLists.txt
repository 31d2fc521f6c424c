sn_add_unit_test(GraphTest SOURCES GraphTest.cpp LINK SNBuilder SNEval SNSimplify)
