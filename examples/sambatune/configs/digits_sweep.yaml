# Precision against the bandwidth of DDR. Needs no Python.
app: ../../digits/digits.pt2
compile-args: --arch tiny
timing-only: true
compiler-sweep-parameters:
  graphamp-preset: [mp0, mp4]
  ddr.gigabytes_per_second: [6.4, 25.6, 102.4]
