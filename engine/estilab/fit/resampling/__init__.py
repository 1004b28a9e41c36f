"""The bootstrap and the permutation test.

Only the loop that calls the statistic is compiled with a user's code. The draws and the intervals are linked.
"""
