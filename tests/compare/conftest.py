from tests.campaigns.conftest import campaign  # noqa: F401
from tests.cli.conftest import prepare, project, run  # noqa: F401
