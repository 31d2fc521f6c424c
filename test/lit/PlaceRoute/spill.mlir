// RUN: sn-opt %s --flow-set-target="arch=sn40 set=hbm.capacity_gib=1" --tile-plan-memory | FileCheck %s

!weight = tensor<200000000xf32>

// HBM holds one of them. The long graph reads each of its own twice, but the short one reads
// nothing else, and so would lose the most.
// CHECK: tile.resident weight ["first"] at <ddr
// CHECK: tile.resident weight ["second"] at <ddr
// CHECK: tile.resident weight ["only"] at <hbm
tile.section @s type "fwd" arguments 1 {
  tile.address_generators @load argument 0 split [1] runs <load loops [200000000] reads !weight[d0] writes !weight[d0]>
  tile.pmus @x holds !flow.buffer<200000000 x f32, depth 1, pmus 1>
  tile.stream @load -> @x port 0 bytes 800000000
}
tile.program {
  %first = tile.resident weight ["first"] : !weight
  %second = tile.resident weight ["second"] : !weight
  %only = tile.resident weight ["only"] : !weight
  tile.graph "long" {
    tile.launch @s (%first)
    tile.launch @s (%second)
    tile.launch @s (%first)
    tile.launch @s (%second)
  }
  tile.graph "short" {
    tile.launch @s (%only)
  }
}
