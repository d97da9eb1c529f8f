import math

import pytest

from gaugewise.core import limits


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::/job/step", "", "memory.max"), ("4:memory:/job/step", "memory", "memory.limit_in_bytes")],
)
def test_a_cluster_jobs_memory_limit_is_found_above_its_own_group(tmp_path, line, folder, name):
    (membership := tmp_path / "cgroup").write_text(f"5:cpu,cpuacct:/other\n{line}\n")
    (job := tmp_path / folder / "job").joinpath("step").mkdir(parents=True)
    (job / name).write_text("3000000000\n")
    (job / "step" / name).write_text("max\n")
    assert limits._control_group_limit(membership, tmp_path) == 3e9
    assert limits._control_group_limit(tmp_path / "absent", tmp_path) == math.inf


def test_the_budget_is_half_of_that_limit(monkeypatch):
    monkeypatch.delenv(limits.BUDGET_VARIABLE, raising=False)
    monkeypatch.setattr(limits, "_control_group_limit", lambda: 10**8)
    assert limits.memory_budget() == 5 * 10**7
