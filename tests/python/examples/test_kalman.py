import pytest

from oarlock.examples.kalman import LENGTH, NOISE


def test_it_fits_the_length_and_beats_the_readings(example):
    example.run()
    assert example.figure("length") == pytest.approx(LENGTH, rel=0.03)
    assert example.figure("error of the angle") < NOISE / 2
    assert {"truth", "filter, 95%"} <= {text.text for text in example.drawn("text")}
