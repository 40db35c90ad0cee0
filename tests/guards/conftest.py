from tests.support.sessions import faulty, probe_records, proved  # noqa: F401
