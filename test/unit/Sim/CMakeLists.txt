sn_add_unit_test(SimTest
  SOURCES ProgramBuilder.cpp TimingTest.cpp ValuesTest.cpp
  LINK SNSession)
