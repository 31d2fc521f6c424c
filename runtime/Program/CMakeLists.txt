sn_add_library(SNProgram SOURCES Collectives.cpp Kernel.cpp Legality.cpp LegalityRoutes.cpp Pef.cpp Program.cpp ProgramParser.cpp ProgramPrinter.cpp Records.cpp Structure.cpp PUBLIC SNArch)
