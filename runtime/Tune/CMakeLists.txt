# Debian 12's libxlsxwriter has no CMake package.
find_library(XLSXWRITER_LIBRARY xlsxwriter REQUIRED)

sn_add_library(SNTune
  SOURCES Accuracy.cpp Advice.cpp Candidates.cpp Config.cpp Excerpts.cpp Flags.cpp Installation.cpp
          Jobs.cpp Process.cpp Reports.cpp RunFolder.cpp SavedTrace.cpp Sweep.cpp TrialInputs.cpp
          Tuner.cpp Workbook.cpp Workload.cpp
  PUBLIC SNNode
  PRIVATE ${XLSXWRITER_LIBRARY})
