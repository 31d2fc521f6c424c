#include "dialects/Tile/TileOps.h"

#include "dialects/Flow/KernelAttrs.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

// NOLINTBEGIN(misc-unused-using-decls): the generated code uses them.
using sn::flow::parsePrograms;
using sn::flow::printPrograms;
// NOLINTEND(misc-unused-using-decls)

#include "dialects/Tile/TileDialect.cpp.inc"
#include "dialects/Tile/TileInterfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/Tile/TileTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/TileAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Tile/TileOps.cpp.inc"

void sn::tile::TileDialect::initialize() {
  addTypes<StorageType>();
  addAttributes<SeatsAttr, SettingsAttr, AddressAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Tile/TileOps.cpp.inc"
      >();
}
