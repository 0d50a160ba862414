"""Text data sets and Viterbi decoding, as in `paddle.text`."""
