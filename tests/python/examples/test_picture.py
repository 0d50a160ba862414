from xml.etree import ElementTree

import matplotlib

from oarlock.examples._picture import drawing

TEXT = r"$5 and $6 for <b>x_1</b> & \alpha"


def draw(path):
    with drawing(path, 4, 2) as figure:
        figure.add_subplot(title=TEXT).plot([0, 1], [0, 1], ".")
    return path.read_bytes()


def test_text_stays_text(tmp_path):
    picture = ElementTree.fromstring(draw(tmp_path / "picture.svg"))
    assert TEXT in [text.text for text in picture.findall(".//{*}text")]


def test_the_file_depends_on_no_setting_of_the_user(tmp_path):
    first = draw(tmp_path / "first.svg")
    with matplotlib.rc_context({"text.usetex": True, "axes.formatter.use_mathtext": True}):
        assert draw(tmp_path / "second.svg") == first
