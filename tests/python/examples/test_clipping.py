def test_clipping_withstands_the_outliers(example):
    example.run()
    assert example.figure("clipped") > max(90, example.figure("plain") + 10)
    assert {"plain", "clipped"} <= {text.text for text in example.drawn("text")}
