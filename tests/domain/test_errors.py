from ogas_hpc.domain import CampaignError


def test_an_error_is_headed_by_its_place_or_else_by_its_cause():
    placed = CampaignError("it is 0", "raise it", file="a.toml", key="steps")
    assert str(placed) == "a.toml: steps\n  cause: it is 0\n  fix: raise it"
    assert str(CampaignError("the level is 90", "lower it")) == "the level is 90\n  fix: lower it"
