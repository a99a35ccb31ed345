import pytest

from ogas_hpc.config import Campaign, layers, read_campaign
from ogas_hpc.domain import CampaignError, Choice, Integer, Real

OWN = '[problem]\nsolver = "model/solver.py:simulate"\n[space]\nx = [0, 1]\n'


def refused(read, *arguments, **keywords):
    with pytest.raises(CampaignError) as caught:
        read(*arguments, **keywords)
    return caught.value


@pytest.fixture
def solver(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model" / "solver.py"


def test_problem_alone_is_a_campaign(read):
    assert read().budget.simulations == 400


def test_file_saved_on_windows_reads_like_a_clean_one(read, tmp_path):
    clean = read('[budget]\nsteps = 7\n[cluster]\nsetup = ["""\na\nb"""]')
    file = tmp_path / "flame.toml"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_campaign(file) == clean


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        ("budget.steps", "1e4", 10_000),
        ("budget.steps", "10_000", 10_000),
        ("buffer.size", '"4 GiB"', 4 * 2**30),
        ("buffer.size", '"4G"', 4 * 2**30),
        ("buffer.size", '"1.5gb"', 1_500_000_000),
        ("buffer.size", "1e9", 10**9),
        ("checkpoint.every", "90", 90),
        ("checkpoint.every", '"20 min"', 1200),
        ("checkpoint.every", '"1h30m"', 5400),
        ("checkpoint.every", '"1-02:00:30"', 93_630),
        ("checkpoint.every", "02:00:00", 7200),
    ],
)
def test_numbers_read_as_people_write_them(read, key, written, value):
    for campaign in (read(top=f"{key} = {written}"), read("", f"{key}={written}")):
        assert layers.lookup(campaign.model_dump(), key) == value


@pytest.mark.parametrize(
    ("line", "key", "words"),
    [
        ("budget.stpes = 3", "budget.stpes", "did you mean steps?"),
        ("Budget.steps = 3", "Budget", "did you mean budget?"),
        ("steps = 3", "steps", "move it under [budget]"),
        ("budget.steps = 1.5", "budget.steps", "a whole number"),
        ("budget.steps = 0", "budget.steps", "at least 1"),
        ("budget.steps = true", "budget.steps", "not a number"),
        ('budget.steps = "12"', "budget.steps", "remove the quotes"),
        ("budget = 3", "budget", "a table"),
        ('buffer.policy = "FIFFO"', "buffer.policy", "did you mean fifo?"),
        ('buffer.size = "4,5 GiB"', "buffer.size", "not a size"),
        ('checkpoint.every = "10:00"', "checkpoint.every", "clear units"),
        ("checkpoint.every = nan", "checkpoint.every", "finite"),
        ("checkpoint.keep = 1", "checkpoint.keep", "at least 2"),
        ('preset = "papre"', "preset", "did you mean paper?"),
        ('cluster.site = "generik"', "cluster.site", "did you mean generic?"),
        ('file = "other.toml"', "file", "no such key"),
        ("cluster.directives.x = [1]", "cluster.directives.x", "text"),
        ("space.x = [1, 0]", "space.x", "lower end first"),
        ("space.x = [0, 1, 2]", "space.x", "choices"),
        ("space.x = [false, true]", "space.x", "choices"),
        ("space.x = { range = [0, 1], log = true }", "space.x", "above 0"),
        ("space.x = { range = [0, 1.5], integer = true }", "space.x", "whole numbers"),
        ("space.x = { choice = [1, 2] }", "space.x.choice", "did you mean choices?"),
        ("space.x = { choices = [1, 1] }", "space.x", "all different"),
        ('sampler.method = "sbal"\nsurrogate.members = 1', "surrogate.members", "raise it to 2"),
        ("training.batch = 2\ncluster.trainer.nodes = 3", "training.batch", "raise it to 3"),
        ("buffer.slack = 3\ncluster.solvers.workers = 8", "buffer.slack", "raise it to 8"),
        ('validation.generated = 5\nsampler.method = "sobol"', "validation.generated", "ogas"),
    ],
)
def test_fault_names_file_key_and_fix(read, tmp_path, line, key, words):
    error = refused(read, top=line)
    assert str(error).startswith(f"{tmp_path / 'flame.toml'}: {key}\n  cause: ")
    assert words in str(error)


def test_all_faults_are_told_at_once_each_where_it_was_written(read, tmp_path):
    error = refused(read, "[budget]\nsteps = 0\nstep = 1", "seed=-1")
    file = str(tmp_path / "flame.toml")
    places = {(fault.file, fault.key) for fault in error.faults}
    assert places == {(file, "budget.steps"), (file, "budget.step"), ("--set", "seed")}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no solver is named"),
        (b"[problem]\nsolver = kdv1d", "solver = kdv1d"),
        ('[problem]\nsolver = "kdv1d"'.encode("utf-16"), "save it as UTF-8"),
        (b"#" * (layers.MAX_BYTES + 1), "larger than 256 KiB"),
        (b"a = " + b"[" * 50_000, "nested"),
        (b"a." * 100_000 + b"a = 1", "nested"),
    ],
    ids=["empty", "syntax", "utf-16", "large", "brackets", "dots"],
)
def test_unreadable_file_is_refused_with_its_cause(tmp_path, data, words):
    (tmp_path / "bad.toml").write_bytes(data)
    assert words in str(refused(read_campaign, tmp_path / "bad.toml"))


def test_space_keeps_its_order_and_types_when_stored(read):
    campaign = read("""[space]
        z = [0, 1]
        re = { range = [1e2, 1e4], log = true }
        n = { range = [1, 8], integer = true }
        a = { range = [-1, 1], size = 3 }
        scheme = { choices = ["weno", 2, 3.0, true] }""")
    stored = Campaign.model_validate_json(campaign.model_dump_json())
    assert list(stored.parameters.items()) == [
        ("z", Real(0, 1)),
        ("re", Real(100, 10_000, log=True)),
        ("n", Integer(1, 8)),
        ("a", Real(-1, 1, size=3)),
        ("scheme", Choice(("weno", 2, 3.0, True))),
    ]
    assert list(map(type, stored.parameters["scheme"].options)) == [str, int, float, bool]


@pytest.mark.parametrize("change", ["signal=uncertainty", "method=sbal", "method=top-k"])
def test_sampler_that_needs_an_ensemble_gets_one(read, change):
    assert read().surrogate.members == 1
    assert read("", f"sampler.{change}").surrogate.members == 2


def test_slack_keeps_every_worker_busy(read):
    assert read("", "budget.simulations=1e4").slack == 500
    assert read("", "cluster.solvers.workers=56", "problem.batch=2").slack == 224


def test_set_lies_over_the_file_and_the_file_over_the_site(read, tmp_path):
    (tmp_path / "ours.toml").write_text('[cluster]\nqos = "a"\naccount = "a"\npartition = "a"')
    own = '[cluster]\nsite = "ours.toml"\naccount = "b"\npartition = "b"'
    cluster = read(own, "cluster.partition=c").cluster
    assert (cluster.qos, cluster.account, cluster.partition) == ("a", "b", "c")


def test_set_can_empty_a_key(read):
    assert read('[cluster]\nqos = "a"', "cluster.qos=null").cluster.qos is None


def test_fault_in_a_site_profile_names_the_profile(read, tmp_path):
    (tmp_path / "ours.toml").write_text("[cluster]\nqso = 1")
    assert refused(read, '[cluster]\nsite = "ours.toml"').file == str(tmp_path / "ours.toml")


def test_paper_preset_lies_under_the_users_keys(read):
    assert read(top='preset = "paper"').training.batch == 64
    assert read("[training]\nbatch = 8", top='preset = "paper"').training.batch == 8


@pytest.mark.parametrize("override", ["steps", "=3", "budget..steps=3"])
def test_set_without_key_and_value_is_refused(read, override):
    assert "KEY=VALUE" in refused(read, "", override).cause


@pytest.mark.parametrize(
    "source",
    [
        "import not_on_login_nodes\nraise SystemExit\ndef simulate(point): yield",
        "from elsewhere import simulate",
        "from elsewhere import *",
        "try:\n    simulate = build()\nexcept OSError:\n    pass",
        "\ufeffdef simulate(point):\r\n    yield",
    ],
)
def test_solver_is_found_beside_the_file_without_being_run(read, solver, source):
    solver.write_text(source, encoding="utf-8")
    assert read(problem=OWN).problem.solver == f"{solver}:simulate"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "No such file"),
        ("def simulat(point): yield", "did you mean simulat?"),
        ("class Solver:\n    def simulate(self): yield", 'defines no "simulate"'),
        ("x = 1\ndef simulate(point) yield", "line 2"),
    ],
)
def test_broken_solver_is_refused(read, solver, source, words):
    if source:
        solver.write_text(source)
    error = refused(read, problem=OWN)
    assert error.key == "problem.solver"
    assert words in str(error)


def test_solver_file_without_a_function_is_refused(read):
    assert "file.py:function" in refused(read, "", "problem.solver=solver.py").fix
