"""The exact nearest-neighbour index.

Each distinct problem is a point. Points are stored as float32 in leaves of 32, under a tree of bounding boxes.
A search prunes boxes and points by lower bounds with a proven rounding margin, and computes float64 distances
only for the remaining candidates.
"""
