sn_add_unit_test(PlaceRouteTest
  SOURCES EmitTest.cpp LegalityTest.cpp RunOrderTest.cpp SolversTest.cpp
  LINK SNPlaceRouteSolvers SNPlot SNResidentValues)
