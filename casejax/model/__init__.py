"""Pure functions over pytrees. Nothing here reads a file or a string. Start with `case.py`, which is the paper.

Axes, in every shape annotation:

    Q  questions (blanks)      T  steps of a packed row    R  packed rows        L  tokens on one side of a blank
    V  words                   E  word vector size         H  recurrent units    D  state size
    A  answers                 K  keys looked up           M  left-out answers   C  channels
"""
