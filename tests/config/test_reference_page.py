from tests.config.reference_page import PAGE, render


def test_reference_page_is_current():
    current = PAGE.read_text(encoding="utf-8") == render()
    assert current, "run python -m tests.config.reference_page"
