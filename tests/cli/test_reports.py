"""explain, profile and info, and what they write."""

import html
import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import slipstream
from slipstream.modelfile import ModelBuilder
from slipstream.render.lanes import wires
from support import networks

AWKWARD_NAME = '</script><b id="x">[red]"\\N&lt;\x1b[2J\n'
SPELT_OUT = '</script><b id="x">[red]"\\N&lt;\\x1b[2J\\n'


@pytest.fixture
def awkward(save):
    return save(networks.vision(AWKWARD_NAME, host_operator=True), "<i>.tflite")


def test_explain_lists_nodes_fusions_and_refusals(command, awkward):
    text = command("explain", awkward).out
    assert re.search(r"^ +2 +CONV_2D +CpuAcc +\S.* 2-3 +branch$", text, re.MULTILINE)
    assert re.search(r"RANDOM_UNIFORM \(node 6\) runs on the host:\n  \w+: \w+", text)
    assert "6 of 7 operators delegated" in text
    assert SPELT_OUT in text and "\x1b" not in text
    assert command("explain", awkward, "--json").json["report"]["subgraphs"][0]["nodes"][4]["name"] == AWKWARD_NAME


def test_options_threads_shapes_and_signatures_apply(command, save):
    model = save(networks.sequence())
    result = command("explain", model, "-o", "backends=CpuRef", "-t", 2, "--shape", "ids=1x5", "--json").json
    assert (result["report"]["backends"], result["report"]["threads"]) == (["CpuRef"], 2)
    assert result["shapes"] == [[1, 5], [1]]
    assert command("explain", model, "--json").json["shapes"] == [[1, 32], [1]]
    steps = command("profile", model, "--signature", "negate", "--seconds", 0, "--json").json["steps"]
    assert [step["operators"] for step in steps] == [["NEG"]]


@pytest.mark.parametrize("name", ["explain", "profile", "check", "info"])
def test_output_keeps_to_the_terminals_width_and_no_color(command, awkward, monkeypatch, name):
    arguments = {"info": [], "profile": [awkward, "--seconds", 0]}.get(name, [awkward])
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in command(name, *arguments).out
    monkeypatch.setenv("NO_COLOR", "1")
    text = command(name, *arguments).out
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 60


def test_a_long_name_keeps_its_end(command, monkeypatch, tmp_path):
    (tmp_path / "deep.tflite").write_bytes(networks.vision("network/" * 40 + "特徴/pool"))
    monkeypatch.setenv("COLUMNS", "120")
    text = command("profile", tmp_path / "deep.tflite", "--seconds", 0).out
    assert "/特徴/pool" in text and max(map(len, text.splitlines())) <= 120


def test_graphviz_shows_names_as_text(command, awkward):
    command("explain", awkward, "--dot", "graph.dot")
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    svg = subprocess.run(["dot", "-Tsvg", "graph.dot"], capture_output=True, text=True, check=True).stdout
    assert SPELT_OUT in map(html.unescape, re.findall(r"<text[^>]*>([^<]*)</text>", svg))
    assert (svg.count('class="node"'), svg.count('class="edge"')) == (7, 6)


def test_profile_accounts_for_the_whole_time(command, awkward):
    profile = command("profile", awkward, "--seconds", 0.01, "--trace", "trace.json", "--json").json
    steps = profile["steps"]
    assert {node for step in steps for node in step["nodes"]} == set(range(6))
    assert all(step["calls"] == 1 and step["ms"] > 0 and step["share_of_peak"] > 0 for step in steps)
    assert steps[0]["macs"] >= 16 * 16 * 8 * 27
    assert sum(step["ms"] for step in steps) + profile["outside_ms"] == pytest.approx(profile["total_ms"])

    slices = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in slices[:-1]] == [step["name"] for step in steps]
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in itertools.pairwise(slices))


def rendered(page, tmp_path):
    """The page's document after its script has run."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path / 'browser'}",
    ]
    flags += ["--no-sandbox"] if os.getuid() == 0 else []  # Chromium has no sandbox for root.
    return subprocess.run([browser, *flags, "--dump-dom", page], capture_output=True, text=True, check=True).stdout


def test_the_page_in_a_browser(command, awkward, tmp_path):
    command("profile", awkward, "--seconds", 0, "--html", "page.html")
    source = Path("page.html").read_text()
    assert not re.search(r'\bsrc=|href="[^#]|url\(|@import', source)
    document = rendered(f"{(tmp_path / 'page.html').as_uri()}#node-0-4", tmp_path)
    details = html.unescape(re.search(r'<aside id="details" aria-live="polite">([^<]*)</aside>', document)[1])
    assert details.splitlines()[:2] == ["4 MEAN on CpuAcc", SPELT_OUT]
    assert re.findall(r'<a id="node-0-(\d)"[^\n]*?', document) == list("0123456")
    assert len(re.findall(r'class="node[\w ]* near"', document)) == 2
    elements = re.sub(r'="[^"]*"', "", document)
    assert "<b id" not in elements and "<i>" not in elements and elements.count("<script") == 1


def test_a_large_graph_keeps_all_its_nodes_and_edges(command, save):
    model = ModelBuilder()
    g = model.main
    x = g.input([4])
    for _ in range(200):
        x = g.op("ADD", [g.op("NEG", [g.op("TANH", [x], g.tensor([4]))], g.tensor([4])), x], g.tensor([4]))
    g.output(x)
    report = command("profile", save(model.build()), "--seconds", 0, "--html", "page.html", "--json").json["report"]
    assert Path("page.html").read_text().count('<a id="node-') == 600
    laid_out = wires(report["subgraphs"][0]["nodes"])
    assert sum(len(wire.readers) for wire in laid_out) == 4 * 200 - 2
    assert max(wire.lane for wire in laid_out) == 1


def test_info(command):
    info = command("info", "--json").json
    assert info["library"] == slipstream.library_path()
    assert {"CpuAcc", "CpuRef"} <= set(info["backends"]) and "ai_edge_litert" in info["hosts"]
    assert info["isa"] == slipstream.load().report()["isa"]
