import json

from hypothesis import given, settings
from hypothesis import strategies as st

from ogas_hpc.config import Campaign
from ogas_hpc.config.faults import all_keys
from ogas_hpc.config.layers import Layer, lookup, nest, override_layer
from ogas_hpc.config.reader import assemble
from ogas_hpc.domain import CampaignError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
KEYS = [key.replace("*", "x") for key in all_keys()]
BASE = Layer("flame.toml", {"problem": {"solver": "kdv1d"}})
words = st.sampled_from(["2h", "4 GiB", "ogas", "slurm", "12", "a.py:f", ""])
values = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | words | st.times(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)


def attempt(*layers):
    try:
        return assemble([BASE, *layers])
    except CampaignError as error:
        assert error.file and error.cause and error.fix
        return None


@seeded
@given(st.sampled_from(KEYS), values)
def test_any_value_is_explained_or_survives_storage(key, value):
    if campaign := attempt(Layer("--set", nest(key, value))):
        assert Campaign.model_validate_json(campaign.model_dump_json()) == campaign


@seeded
@given(st.text())
def test_text_given_to_set_arrives_unchanged(text):
    quoted = json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
    assert override_layer(f"cluster.account={quoted}").table == {"cluster": {"account": text}}


def test_no_key_takes_a_boolean_or_text_for_a_number():
    for key in KEYS:
        for value in (True, "3"):
            if campaign := attempt(Layer("--set", nest(key, value))):
                taken = lookup(campaign.model_dump(), key)
                assert type(taken) is type(value) or taken == ["3"], key
