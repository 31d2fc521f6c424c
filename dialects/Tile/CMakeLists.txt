sn_tablegen(SNTileBaseIncGen TileBase.td
  "dialects/Tile/TileDialect.h.inc -gen-dialect-decls -dialect=tile"
  "dialects/Tile/TileDialect.cpp.inc -gen-dialect-defs -dialect=tile"
  "dialects/Tile/TileTypes.h.inc -gen-typedef-decls -typedefs-dialect=tile"
  "dialects/Tile/TileTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=tile"
  "dialects/Tile/TileAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=tile"
  "dialects/Tile/TileAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=tile"
  "dialects/Tile/TileInterfaces.h.inc -gen-op-interface-decls"
  "dialects/Tile/TileInterfaces.cpp.inc -gen-op-interface-defs")
sn_tablegen(SNTileIncGen TileOps.td
  "dialects/Tile/TileOps.h.inc -gen-op-decls"
  "dialects/Tile/TileOps.cpp.inc -gen-op-defs")
add_dependencies(SNTileIncGen SNTileBaseIncGen)

sn_add_mlir_library(SNTileDialect
  SOURCES TileAttrs.cpp TileDialect.cpp TileOps.cpp
  PUBLIC SNFlowDialect SNProgram
  TABLEGEN SNTileIncGen)
