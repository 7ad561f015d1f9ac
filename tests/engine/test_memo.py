import os

import numpy as np

from triggerscope.engine.memo import Memo


def test_the_cache_keeps_within_its_bound_what_was_used_last(tmp_path, monkeypatch):
    memo, computed = Memo(tmp_path), []

    def use(key):
        memo.arrays("model", key, lambda: computed.append(key) or [np.zeros(1000, np.uint8)])

    for key in "abc":
        use(key)
    for path in memo.folder.iterdir():
        os.utime(path, (0, 0))
    use("a")
    monkeypatch.setenv("TRIGGERSCOPE_CACHE_GB", "1.5e-6")
    memo.trim()
    for key in "abc":
        use(key)
    assert computed == [*"abc", *"bc"]
