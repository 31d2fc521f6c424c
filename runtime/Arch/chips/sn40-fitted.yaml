# Written by `python -m validation`; do not edit.
format_version: 1
summary: "sn40 under the vendor's software, fitted to published times"
extends: sn40

software.shortest_length: 4096 # chosen: of the vendor's programs
software.fp32_cache: true # chosen: each sequence costs twice its BF16 cache
software.host_lookup_kib: 64 # chosen: kernel looping stops at each choice of experts
pcu.efficiency: 0.662 # fitted: the share of its peak that a PCU sustains
hbm.efficiency: 0.983 # fitted: the share of its rate that HBM sustains
hbm.stream_share: 0.331 # fitted: the share of that which one stream reaches
launch.dispatch_us: 8 # fitted: what the host spends on each launch
