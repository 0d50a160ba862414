"""Linear algebra. Matrices are the last two axes, and the axes before them broadcast."""

from oarlock._ops.linalg.covariance import corrcoef, cov, pca_lowrank, svd_lowrank
from oarlock._ops.linalg.decompositions import (
    eigh,
    eigvalsh,
    householder_product,
    lstsq,
    ormqr,
    pinv,
    qr,
    svd,
    svdvals,
)
from oarlock._ops.linalg.elimination import det, lu, lu_solve, lu_unpack, slogdet
from oarlock._ops.linalg.norms import cond, matrix_norm, matrix_rank, norm, vector_norm
from oarlock._ops.linalg.powers import matrix_exp, matrix_power, multi_dot
from oarlock._ops.linalg.systems import (
    cholesky,
    cholesky_inverse,
    cholesky_solve,
    inv,
    solve,
    triangular_solve,
)
from oarlock._ops.matrices import cross, diagonal, matmul, vecdot
from oarlock._ops.spellings import matrix_transpose

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "cond",
    "corrcoef",
    "cov",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "householder_product",
    "inv",
    "lstsq",
    "lu",
    "lu_solve",
    "lu_unpack",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "ormqr",
    "pca_lowrank",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svd_lowrank",
    "svdvals",
    "triangular_solve",
    "vecdot",
    "vector_norm",
]
