# Written by `python -m validation`; do not edit.
sn10-fitted:
  workloads: single operators
  median_percent: 7.0
  worst_percent: 169.1
  worst_other_percent: 355.7
sn30-fitted:
  workloads: GPT-2 training
  median_percent: 17.3
  worst_percent: 41.5
  worst_other_percent: 250.0
sn40-fitted:
  workloads: Llama inference
  median_percent: 11.7
  worst_percent: 73.9
  worst_other_percent: 79.6
