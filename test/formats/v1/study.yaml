format_version: 1
arch: tiny
workloads:
  regression: {model: model.pt2, flags: --seed 1}
vary:
  tile.rows: {from: 4, to: 8, step: 4}
  effort: [fast, normal]
limits: {area_mm2: 900}
minimize: [seconds, joules]
trials: 3
seed: 5
