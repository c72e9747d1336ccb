"""Pure functions over pytrees. Nothing here reads a file or a string.

Axes, in every shape annotation:

    Q  questions (blanks)      T  steps of a packed row    R  packed rows        L  tokens on one side of a blank
    V  words                   E  word vector size         H  GRU units          D  state size
    A  answers                 K  keys of a channel        M  left-out answers   G  gates
"""
