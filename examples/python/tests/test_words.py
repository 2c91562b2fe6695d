from words import most_common


def test_case_does_not_count():
    assert most_common("The cat and the hat") == "the"
