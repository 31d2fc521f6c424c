// From sections as pipelines to a program that is ready to emit. The tests in test/lit/PlaceRoute
// show each pass at work.

#ifndef SN_PLACE_ROUTE_PASSES_TD
#define SN_PLACE_ROUTE_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertFlowToTile : Pass<"convert-flow-to-tile", "::mlir::ModuleOp"> {
  let summary = "Turn tiled sections into units and streams, and functions into launches";
  let description = [{
    Needs a target and tiled sections. Each tensor gets storage: a reshape shares its operand's, and
    so does a result that overwrites an operand. Parameters and constants become residents, shared
    among functions by name or value. Where the chip's launches loop, consecutive calls of one
    section become one launch. Nothing has a seat or an address yet.

    The tasks of a `graph.pipelines` get their launches once for each microbatch, one forward and
    one backward, with a `tile.copy` for whatever another pipeline stage holds.
  }];
  let dependentDialects = ["::sn::tile::TileDialect"];
}

def TilePlace : Pass<"tile-place", "::mlir::ModuleOp"> {
  let summary = "Give every unit a seat";
  let description = [{
    Lays stages and buffers out as compact blocks, and anneals on distance weighted by bandwidth.
    Fails only if the tiles have too few units. Routed sections are left alone.
  }];
  let options = [Option<"seed", "seed", "uint64_t", "0", "Selects one of many good placements">];
}

def TileRoute : Pass<"tile-route", "::mlir::ModuleOp"> {
  let summary = "Replace streams with switch settings";
  let description = [{
    Needs placed sections. A stream gets enough flows to keep each at about a quarter of a link, and
    fewer where links would exceed their limit on flows. Routed sections are left alone.
  }];
}

def TileStreamWeights : Pass<"tile-stream-weights", "::mlir::ModuleOp"> {
  let summary = "Fetch the weights that HBM cannot hold from DDR, ahead of their launches";
  let description = [{
    The weights that stay in DDR are spread evenly over the step. Each gets a `tile.copy` into a
    temporary, as early as a window of about three calls' such weights allows. Does nothing where
    fewer bytes spill than that window would take, or to weights that a step writes.
  }];
}

def TilePlanMemory : Pass<"tile-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Give every tensor an address in HBM or DDR";
  let description = [{
    Residents, inputs and outputs keep their regions for good. A temporary holds its own from its
    first launch to its last. If they do not fit, the error says by how much.
  }];
}

def TileCheckLegality : Pass<"tile-check-legality", "::mlir::ModuleOp"> {
  let summary = "Check that the target can hold the finished program";
  let description = [{
    Runs the loader's checker on the program as it would be emitted, and checks that no two live
    tensors overlap. Changes nothing.
  }];
}

#endif // SN_PLACE_ROUTE_PASSES_TD
