# Wide layers whose weights are divided over two chips. Needs the sambaflow package.
app: ../../apps/micros/linear_net.py
model-args: -b 256 --in-features 4096 --out-features 4096 --repeat 2 --inference
compile-args: --arch sn30 --n-chips 2 --tensor-parallel weight
timing-only: true
