from tests.support.scripted import script  # noqa: F401
from tests.support.sessions import faulty, probe_records, proved  # noqa: F401
from tests.support.spending import by_default, priorities  # noqa: F401
