# No figure of the SN20 is public. It is assumed to be one die of an SN30.
format_version: 1
summary: "SN20, assumed to be half an SN30: 4 tiles, 344 BF16 TFLOP/s, DDR at 102.4 GB/s"
extends: sn30

tiles: 4                      # assumed
dies: 1                       # assumed
ddr:
  capacity_gib: 512           # assumed
  gigabytes_per_second: 102.4 # assumed
