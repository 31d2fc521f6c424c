# One linear layer in training. Needs the sambaflow package.
app: ../../apps/micros/linear_net.py
model-args: -b 128 -mb 64 --in-features 512 --out-features 128
compile-args: compile --plot
run-args: -n 10000
