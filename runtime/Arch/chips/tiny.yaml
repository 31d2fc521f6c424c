# Not a real chip: every figure is assumed. It is so small that small models must be tiled, spilled
# and routed under pressure.
format_version: 1
summary: "A chip for tests: one tile of 16 PCUs and 16 PMUs of 16 KiB"
extends: sn10

clock_ghz: 1
tiles: 1
tile:
  rows: 4
  columns: 8
  address_generators: 16
pmu:
  capacity_kib: 16
network:
  vectors_per_link: 2
  flows_per_link: 18
ddr:
  capacity_gib: 16
  gigabytes_per_second: 25.6
launch:
  dispatch_us: 0.8
  program_load_us: 1
  argument_load_us: 0.2
