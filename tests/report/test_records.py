import csv
import io

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ogas_hpc.store.spreadsheet import write_csv
from ogas_hpc.store.tensorboard import Events


def test_tensorboard_reads_one_curve_across_a_kill_and_a_rollback(tmp_path):
    first = Events(tmp_path, 9, step=0)
    for step in (100, 200, 300, 400):
        first.add(step, {"loss": step / 1000, "größe": 1e60})
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    Events(tmp_path, 10, step=200).add(70_000, {"loss": 0.5})
    read = EventAccumulator(str(tmp_path)).Reload()
    assert [each.step for each in read.Scalars("loss")] == [100, 200, 70_000]
    assert [each.value for each in read.Scalars("loss")] == pytest.approx([0.1, 0.2, 0.5])
    assert read.Scalars("größe")[0].value == float("inf")


def test_text_in_a_csv_is_never_a_formula_and_numbers_stay_numbers():
    file = io.StringIO(newline="")
    write_csv(file, [["=1+1", "\t@SUM(A1)", "-x", "<script>", "a,\n=1"], [-1.5, 2]])
    file.seek(0)
    rows = [["'=1+1", "'\t@SUM(A1)", "'-x", "<script>", "a,\n=1"], ["-1.5", "2"]]
    assert list(csv.reader(file)) == rows
