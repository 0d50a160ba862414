"""Ops that hold a block or call back into Python: branches, loops, StaticRNN and py_func."""
