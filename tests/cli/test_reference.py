from docs import reference


def test_the_reference_is_what_the_code_says():
    stale = "run `python docs/reference.py`"
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), stale
