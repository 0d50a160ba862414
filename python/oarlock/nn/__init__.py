from oarlock.nn import functional, initializer
from oarlock.nn._clip import ClipGradByGlobalNorm

__all__ = ["ClipGradByGlobalNorm", "functional", "initializer"]
