"""The tensor functions of the top-level package, by subject. Each appends ops to a program."""
