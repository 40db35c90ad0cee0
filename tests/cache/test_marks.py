from uort._cache.store import Store
from uort._cache.verdicts import Verdict


class BeingRead(Store):
    """As on Windows, where a file cannot be deleted while another session has it open."""

    refusals = 2

    def delete(self, kind, key):
        self.refusals -= 1
        if self.refusals < 0:
            super().delete(kind, key)


def test_a_finished_run_leaves_no_mark_of_a_death(tmp_path):
    store = BeingRead(tmp_path)

    with Verdict(store, "0" * 32).watching("first running"):
        assert len(list(store.records("running"))) == 1

    assert list(store.records("running")) == []
