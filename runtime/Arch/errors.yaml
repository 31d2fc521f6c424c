# Written by `python -m validation`; do not edit.
sn10-fitted:
  operators:
    workloads: 14 published times of single operators
    median_percent: 23.6
    worst_percent: 37.2
  training:
    workloads: 1 published time of training
    median_percent: 85.6
    worst_percent: 85.6
sn30-fitted:
  training:
    workloads: 17 published times of training
    median_percent: 38.6
    worst_percent: 54.7
  inference:
    workloads: 2 published times of language models' inference
    median_percent: 17.6
    worst_percent: 28.6
sn40-fitted:
  inference:
    workloads: 27 published times of language models' inference
    median_percent: 35.1
    worst_percent: 61.5
