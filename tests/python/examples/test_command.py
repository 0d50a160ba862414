import pytest

from oarlock.examples._command import make_parser


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--steps", "-1", "a whole number from 0"),
        ("--steps", "1e3", "a whole number from 0"),
        ("--seed", str(2**63), "to 2**63 - 1"),
        ("--picture", "out.png", "ends in .svg"),
        ("--picture", "absent/out.svg", "cannot write absent/out.svg: No such file"),
    ],
)
def test_bad_options_are_refused_before_training(
    tmp_path, monkeypatch, capsys, option, value, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        make_parser("example", None, steps=1).parse_args([option, value])
    line = capsys.readouterr().err.splitlines()[-1]
    assert option in line and message in line
