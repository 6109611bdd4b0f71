"""Muon's core: bring a matrix's singular values near 1, with matrix products alone."""

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.errors import InputError, whole_number

# Jordan et al. chose them for a steep slope at 0, at the price of never settling exactly on 1.
A, B, C = 3.4445, -4.7750, 2.0315


def orthogonalize(G: NDArray, steps: int = 5) -> NDArray:
    r"""Roughly :math:`U V^\top`, where :math:`G = U S V^\top`, by Newton-Schulz iteration.

    .. math:: X_0 = G / \lVert G \rVert_F, \qquad
        X_{k+1} = a X_k + b (X_k X_k^\top) X_k + c (X_k X_k^\top)^2 X_k

    Each step maps every singular value s to :math:`a s + b s^3 + c s^5`, and keeps U and V. Five
    steps take those above 0.002 of the norm to between 0.68 and 1.21.

    Args:
        G: A matrix (rows, columns), or a stack (n, rows, columns) of them, each treated alone.
        steps: The number of iterations.

    >>> orthogonalize(nd.array([[100, 0], [0, 1]])).asnumpy().round(1)
    array([[0.7, 0. ],
           [0. , 0.7]], dtype=float32)
    """
    if G.ndim not in (2, 3):
        raise InputError(f"orthogonalize takes a matrix or a stack of them, not shape {G.shape}.")
    X = G.reshape((-1, *G.shape[-2:]))
    X = nd.L2Normalization(X, eps=1e-30)  # the polynomial blows up from about 1.26 on
    tall = G.shape[-2] > G.shape[-1]
    for _ in range(whole_number("steps", steps)):
        # Both orders give the same result; the smaller Gram matrix is cheaper.
        gram = nd.batch_dot(X, X, transpose_a=tall, transpose_b=not tall)
        factor = nd.linalg.gemm(gram, gram, gram, alpha=C, beta=B)  # C gram gram + B gram
        left, right = (X, factor) if tall else (factor, X)
        X = nd.linalg.gemm(left, right, X, beta=A)
    return X.reshape(G.shape)
