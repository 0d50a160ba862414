"""The share of Paddle's names that Oarlock has, and the page that lists the others."""

import list_missing_names
from python.paddle.test_scripts import PEERS_PYTHON, launch, require


def test_oarlock_has_three_quarters_of_paddles_names():
    present, total = list_missing_names.counts()
    assert present >= 0.75 * total > 0


def test_the_page_is_up_to_date():
    is_current = list_missing_names.PAGE.read_text() == list_missing_names.updated_page()
    assert is_current, "run tools/release/list_missing_names.py --write"


def test_the_recorded_names_are_paddles():
    require("paddlepaddle")
    printed = launch(PEERS_PYTHON, list_missing_names.__file__, "--record")
    assert printed == list_missing_names.RECORD.read_text()
