# The built-in rules are compiled in, so that a tool needs no file beside it.
file(READ builtin-rules.yaml builtin_rules)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS builtin-rules.yaml)
file(CONFIGURE OUTPUT BuiltinRules.inc CONTENT "R\"yaml(@builtin_rules@)yaml\"\n" @ONLY)

sn_add_library(SNFusionRules
  SOURCES Contraction.cpp Declared.cpp GraphIndex.cpp Groups.cpp LaunchGroups.cpp Matcher.cpp
          NearMiss.cpp OperatorNames.cpp Pattern.cpp RuleLoader.cpp RuleWriter.cpp PatternSearch.cpp
  PUBLIC SNBase SNCompilerHeaders)
target_include_directories(SNFusionRules PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

sn_tablegen(SNFusionIncGen ${PROJECT_SOURCE_DIR}/include/sn/Fusion/Passes.td
  "sn/Fusion/Passes.h.inc -gen-pass-decls -name Fusion")

sn_add_mlir_library(SNFusion
  SOURCES MatchRulesPass.cpp ReadOperators.cpp RuleRecorder.cpp
  PUBLIC SNFusionRules
  PRIVATE SNCatalog SNFlowDialect SNGraphDialect
  TABLEGEN SNFusionIncGen)
