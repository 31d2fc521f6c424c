# An exported model on a chip that is too small for it. Needs no Python.
app: ../../digits/digits.pt2
compile-args: --arch tiny
