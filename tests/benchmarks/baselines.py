"""The exact k-NN libraries, on the same distance as cbrkit's default. Their encoding is never timed."""

import os
from contextlib import contextmanager

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import cbrkit

CORES = os.cpu_count()


def encode_for_peers(cases, queries):
    """Float matrices whose Euclidean distance is cbrkit's: numbers over their range, a mismatch as 1."""
    combined, blocks = pd.concat([cases[queries.columns], queries]), []
    for name, column in combined.items():
        if pd.api.types.is_numeric_dtype(column):
            blocks.append(((column - cases[name].min()) / (np.ptp(cases[name]) or 1)).to_numpy(float)[:, None])
        else:
            blocks.append(pd.get_dummies(column).to_numpy(float) * 0.5**0.5)
    matrix = np.ascontiguousarray(np.hstack(blocks)) / len(queries.columns) ** 0.5
    return matrix[: len(cases)], matrix[len(cases) :]


def build_scikit_learn_index(cases):
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors().fit(cases)
    return lambda queries, k, threads: index.set_params(n_jobs=threads).kneighbors(queries, k)[0]


def build_ckdtree(cases):
    from scipy.spatial import cKDTree

    index = cKDTree(cases)
    return lambda queries, k, threads: index.query(queries, k, workers=threads)[0]


def build_pykdtree(cases):
    from pykdtree.kdtree import KDTree

    if cases.shape[1] > 127:  # its limit
        return None
    index = KDTree(cases)
    return lambda queries, k, threads: index.query(queries, k)[0]


def build_faiss_index(cases):
    import faiss

    index = faiss.IndexFlatL2(cases.shape[1])
    index.add(cases)
    return lambda queries, k, threads: np.sqrt(np.maximum(index.search(queries, k)[0], 0))


PEERS = {
    "scikit-learn": build_scikit_learn_index,
    "cKDTree": build_ckdtree,
    "pykdtree": build_pykdtree,
    "faiss flat": build_faiss_index,
}


@contextmanager
def limit_threads(count):
    cbrkit.set_threads(count)
    with threadpool_limits(count):
        yield
    cbrkit.set_threads(None)
