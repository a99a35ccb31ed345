from tests.campaigns.conftest import campaign  # noqa: F401
