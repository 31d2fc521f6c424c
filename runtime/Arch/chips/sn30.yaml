# The sources are listed in sn10.yaml. What is not given here is assumed to be as on the SN10,
# which agrees with DFModel's 1280 PCUs of 32 x 6 multipliers and 640 MiB of scratchpad.
format_version: 1
summary: "SN30: 1280 PCUs and 1280 PMUs in 8 tiles, 688 BF16 TFLOP/s, DDR at 204.8 GB/s"
extends: sn10

clock_ghz: 1.4                # inferred: a reported 688 TFLOP/s / 1280 PCUs / 384 FLOP a cycle
tiles: 8                      # Docs, ALCF
dies: 2                       # assumed, on second-hand reports
ddr:
  capacity_gib: 1024          # DFModel; ALCF: 8 TB in a node of 8
  gigabytes_per_second: 204.8 # inferred: 8 channels (ALCF), assumed to be DDR4-3200
