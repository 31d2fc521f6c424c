# Written by `python -m validation`; do not edit.
format_version: 1
summary: "sn30 under the vendor's software, fitted to published times"
extends: sn30

software.recomputes: false # chosen: attention's scores are stored
pcu.efficiency: 0.5 # fitted: the share of its peak that a PCU sustains
ddr.efficiency: 1 # fitted: the share of its rate that DDR sustains
ddr.stream_share: 0.235 # fitted: the share of that which one stream reaches
launch.dispatch_us: 200 # fitted: what the host spends on each launch
