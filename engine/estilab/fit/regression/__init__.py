"""The functions of `estilab.fit`.

Each is a thin function that checks its arguments, and a linked kernel that is compiled once. The kernels work in an
orthonormal basis of X's columns, so that neither their scales nor their means cost any digits.
"""
