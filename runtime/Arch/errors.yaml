# Written by `python -m validation`; do not edit.
sn10-fitted:
  workloads: single operators
  median_percent: 7.0
  worst_percent: 169.1
  worst_other_percent: 354.5
sn30-fitted:
  workloads: GPT-2 training
  median_percent: 14.9
  worst_percent: 57.9
  worst_other_percent: 990.4
sn40-fitted:
  workloads: Llama inference
  median_percent: 9.1
  worst_percent: 63.5
  worst_other_percent: 80.3
