"""The training steps that Oarlock is measured on, in Oarlock and in its peers.

Any Python can import this package and `environment`. The other modules need NumPy, and each side
its own framework and no other.
"""
