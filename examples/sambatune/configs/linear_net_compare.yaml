# Throughput against the batch size and the depth. Needs the sambaflow package.
app: ../../apps/micros/linear_net.py
model-args: --in-features 512 --out-features 128 --inference
samba-sweep-parameters:
  batch-size: [64, 1024]
model-sweep-parameters:
  repeat: [1, 4]
