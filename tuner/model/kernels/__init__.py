"""The per-pixel work of a CPU, as loops that Numba compiles.

torch makes one pass over memory for each operator, which on a CPU costs as much as the compact generator's
convolutions. A GPU and an exported graph use the torch forms, against which these are tested.
"""
