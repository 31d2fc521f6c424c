# Written by `python -m validation`; do not edit.
sn10-fitted:
  workloads: single operators
  median_percent: 7.0
  worst_percent: 169.1
  worst_other_percent: 355.7
sn30-fitted:
  workloads: GPT-2 training
  median_percent: 14.9
  worst_percent: 57.9
  worst_other_percent: 261.5
sn40-fitted:
  workloads: Llama inference
  median_percent: 8.6
  worst_percent: 64.4
  worst_other_percent: 79.9
