"""No test here depends on how fast anything is."""

import itertools

import pytest

from slipstream.tools import timing
from support import networks

QUICK = ("--seconds", 0, "--no-startup")


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(timing, "_ROUND_SECONDS", 0.001)


def test_one_model(command, vision):
    (row,) = command("bench", vision, "--seconds", 0, "--json").json["results"]
    assert (row["nodes"], row["delegated_nodes"], row["shapes"]) == (6, 6, [[1, 16, 16, 3]])
    assert 0 < row["ratio_low"] <= row["ratio"] <= row["ratio_high"]
    for times in (row["host"], row["slipstream"]):
        assert 0 < times["median_ms"] <= times["p99_ms"] and times["calls"] >= 5
        assert times["startup"]["ms"] > 0 and times["startup"]["peak_mb"] > 0
    assert "with 6 of 6 operators delegated" in command("bench", vision, *QUICK).out


def test_the_ratio_is_the_hosts_time_over_ours(command, vision, monkeypatch):
    monkeypatch.setattr(timing, "_one_round", lambda engine: [0.002 if engine.delegate else 0.006])
    (row,) = command("bench", vision, *QUICK, "--json").json["results"]
    assert (row["ratio"], row["host"]["median_ms"], row["slipstream"]["median_ms"]) == (3, 6, 2)
    command("bench", vision, *QUICK, "--min-ratio", 3.1, status=1)


def test_every_combination_is_measured(command, vision, save):
    models = [str(vision), str(save(networks.sequence(), "sequence.tflite"))]
    arguments = ("bench", *models, *QUICK, "--threads", "1,2", "--backends", "CpuAcc", "--backends", "CpuRef")
    rows = command(*arguments, "--json").json["results"]
    measured = [(row["model"], row["threads"], *row["backends"]) for row in rows]
    assert measured == list(itertools.product(models, (1, 2), ("CpuAcc", "CpuRef")))
    assert command(*arguments).out.count("geomean") == 4


def test_a_model_that_cannot_run_costs_only_its_own_row(command, vision, save):
    broken = save(networks.custom_operator("Mine"), "broken.tflite")
    outcome = command("bench", broken, vision, *QUICK, status=2)
    assert "no kernel for Mine" in outcome.err and "6 of 6" in outcome.out
    assert "Skipped" in command("bench", broken, vision, *QUICK, "--keep-going").err
