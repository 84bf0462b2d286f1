"""One of each thing that a server stores, and how to see that it is still there.

Names begin with the `prefix` of their round. The checks also run on old archives, so they may not
ask for more than was stored in those, nor depend on the date.
"""
