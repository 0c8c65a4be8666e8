"""The networks.

Shapes use B batch, S words, T steps, N packed rows, R rules, A actions, M copies and D width.
"""
