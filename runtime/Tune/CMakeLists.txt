# Debian 12's libxlsxwriter has no CMake package.
find_library(XLSXWRITER_LIBRARY xlsxwriter REQUIRED)

sn_add_library(SNTune
  SOURCES Advice.cpp Compare.cpp Config.cpp Diagnosis.cpp Insights.cpp Measurement.cpp Process.cpp
          Reports.cpp RunFolder.cpp Sheet.cpp Sweep.cpp Tuner.cpp Workload.cpp
  PUBLIC SNProfile
  PRIVATE ${XLSXWRITER_LIBRARY})
