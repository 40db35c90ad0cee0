from tests.support.scripted import script  # noqa: F401
from tests.support.sessions import faulty, probe_records, proved  # noqa: F401
