"""Layouts that matter only on the Hub, served by the loopback one."""

import sys

from tests.support import tiny
from tests.support.hub import connect

# The Hub's address is read on import, so this runs in a process of its own.
COMPARE = """
from pathlib import Path
import huggingface_hub, torch, transformers
from tests.support.opening import opened

for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
    huggingface_hub.hf_hub_download("lab/sharded", name)
for repo in ("lab/sharded", "lab/both"):
    with opened(Path.cwd(), suspect=repo, base="base")[1].open("suspect") as runner:
        ours = runner.model.state_dict()
    torch.testing.assert_close(ours, transformers.AutoModelForCausalLM.from_pretrained(repo).state_dict())
    print(repo)
"""


def test_shards_load_with_only_the_tokenizer_cached_and_one_file_wins_over_an_index(bench, hub, pytestconfig):
    folder = bench.root / "sharded"
    tiny.model(seed=3).save_pretrained(folder, max_shard_size="200KB")
    tiny.tokenizer().save_pretrained(folder)
    hub.publish("lab/sharded", folder)
    hub.publish("lab/both", folder)
    hub.publish("lab/both", bench.root / "suspect")
    connect(bench, hub).environment["PYTHONPATH"] = str(pytestconfig.rootpath)
    assert bench.shell(sys.executable, "-c", COMPARE).out.split() == ["lab/sharded", "lab/both"]
