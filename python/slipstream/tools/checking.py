"""Compares Slipstream with LiteRT's reference kernels: operator by operator, fused step by fused step, and whole.

Each operator and each fused step is cut out and given the reference's own inputs, so rounding does not add up.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slipstream.errors import SlipstreamError
from slipstream.modelfile.cutting import Cut, Graph, cut, read_model
from slipstream.report import Report, all_nodes, all_steps, steps_of
from slipstream.tools import Array, OnProgress, no_progress, tolerance
from slipstream.tools.engine import OPTIMISED, REFERENCE, XNNPACK, Engine, HostError, Job, Options
from slipstream.tools.samples import sample_inputs
from slipstream.tools.tolerance import Values

# The whole model may be twice as far from the host as the host's engines are from each other, and at least this far.
_LEAST_LIMIT_FLOAT, _LEAST_LIMIT_QUANTISED = 1e-4, 0.02
_WIDEST_MARGIN = 0.2  # Where the engines are far apart, doubling their distance would let any answer pass.


@dataclass
class BlockResult:
    """`verdict` is "agrees", "differs", "reference is the outlier" or "not checked"; `note` says why."""

    nodes: list[int]
    operators: list[str]
    name: str
    verdict: str
    kernels: list[str] = dataclasses.field(default_factory=list)
    error: float = 0.0
    allowed: float = 0.0
    unit: str = ""
    against: str = "the reference"
    note: str = ""


@dataclass
class OutputResult:
    """Relative RMS distances: Slipstream's from the nearest of the host's engines, and theirs from each other."""

    name: str
    distance: float
    host_spread: float
    allowed: float

    @property
    def agrees(self) -> bool:
        return self.distance <= self.allowed


@dataclass
class CheckResult:
    model: str
    delegated_nodes: int
    host_nodes: int
    blocks: list[BlockResult]
    outputs: list[OutputResult]

    @property
    def first_difference(self) -> BlockResult | None:
        return next((block for block in self.blocks if block.verdict == "differs"), None)

    @property
    def agrees(self) -> bool:
        return self.first_difference is None and all(output.agrees for output in self.outputs)


def _distance(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    if [value.shape for value in actual] != [value.shape for value in expected]:
        return float("inf")
    if expected[0].dtype.kind in "SUO":
        return 0.0 if all(map(np.array_equal, actual, expected)) else float("inf")
    ours, theirs = (np.concatenate([v.ravel() for v in calls]).astype(np.complex128) for calls in (actual, expected))
    finite = np.isfinite(theirs)
    if not np.array_equal(np.isfinite(ours), finite):
        return float("inf")
    ours, theirs = ours[finite], theirs[finite]
    if tolerance.is_stepped(expected[0]) and theirs.size:
        if np.abs(ours - theirs).max() <= 1:
            return 0.0
        # A zero point is not signal, and a nearly constant output must not make a few steps look large.
        size = max(float(np.linalg.norm(theirs - theirs.mean())), 1 / _LEAST_LIMIT_QUANTISED)
    else:
        size = max(float(np.linalg.norm(theirs)), 1e-6)
    return float(np.linalg.norm(ours - theirs)) / size


def _require_readable_weights(graph: Graph) -> None:
    """LiteRT's convolutions take int2 weights for floats, and read past their end."""
    for node in graph.nodes:
        if "CONV" in graph.operator(node) and any(graph.type(tensor) == "INT2" for tensor in graph.inputs(node)):
            raise SlipstreamError(
                f"LiteRT misreads the int2 weights of node {node}, {graph.operator(node)}, so there is nothing to "
                "compare with"
            )


class Checker:
    """Runs the reference once, keeping every tensor, and Slipstream once, to learn its steps."""

    def __init__(self, job: Job, options: Options, inputs: Sequence[Array] | None = None) -> None:
        self.job, self.options = job, options
        ours = Engine(job, OPTIMISED, options)
        self.graph = Graph(
            read_model(job.model.read_bytes() if isinstance(job.model, Path) else job.model), ours.subgraph
        )
        _require_readable_weights(self.graph)
        self._calls = [list(inputs) if inputs is not None else sample_inputs(ours.inputs)]
        if self._has_state():  # A second call shows whether the state is carried over.
            self._calls.append(self._calls[0])
        self._our_outputs = [ours.run(call) for call in self._calls]
        self._output_names = [port.name for port in ours.outputs]
        self.report: Report = ours.report()
        self._subgraph = next((g for g in self.report["subgraphs"] if g["index"] == ours.subgraph), None)
        try:
            self._run_reference(REFERENCE)
        except HostError:
            self._find_another_reference()

    def blocks(self) -> list[list[int]]:
        """Each delegated operator alone, and each fused step after the last of its operators."""
        if self._subgraph is None:
            return []
        decoders = set(self.graph.decoders.values())
        nodes = [n["index"] for n in self._subgraph["nodes"] if n["backend"] or self.graph.callees(n["index"])]
        fused = {tuple(sorted(set(step["nodes"]) - decoders)) for step in steps_of(self._subgraph)}
        blocks = [[node] for node in nodes if node not in decoders] + [list(b) for b in fused if len(b) > 1]
        return sorted(blocks, key=lambda block: (block[-1], len(block)))

    def cut(self, nodes: Sequence[int]) -> tuple[Cut, list[Array]]:
        """The block as a model, and the reference's inputs to it."""
        piece = cut(self.graph, nodes, self._values)
        return piece, [self._values[tensor] for tensor in piece.inputs]

    def check_block(self, nodes: list[int]) -> BlockResult:
        graph = self.graph
        name = next((graph.name(tensor) for tensor in graph.outputs(nodes[-1])), "")
        result = BlockResult(nodes, [graph.operator(node) for node in nodes], name, "not checked")
        if self._kernels == XNNPACK:
            result.note = "only XNNPACK runs this model, and it keeps no inner tensors"
            return result
        if not all(map(graph.is_function, nodes)):
            result.note = "it uses a resource, a string or random numbers, so only the whole model covers it"
            return result
        piece, inputs = self.cut(nodes)
        try:
            engine = Engine(Job(piece.content, threads=self.job.threads), OPTIMISED, self.options)
            actual = engine.run(inputs)
        except HostError as error:
            result.verdict, result.error, result.note = "differs", float("inf"), str(error)
            return result
        report = engine.report()
        result.kernels = list(dict.fromkeys(f"{step['backend']} {step['kernel']}" for step in all_steps(report)))
        left = [node for node in all_nodes(report) if node["backend"] is None]
        if left and not any(map(graph.callees, nodes)):
            reasons = "; ".join(refusal["reason"] for refusal in left[0]["refusals"])
            result.note = f"cut out of the model, it is left to the host: {reasons}"
            return result
        self._judge(result, piece, inputs, actual)
        return result

    def check_outputs(self) -> list[OutputResult]:
        """Rounding adds up through a whole model, so this finds only gross faults, such as overwritten memory."""
        others = (self._run_host(kernels) for kernels in (OPTIMISED, XNNPACK))
        hosts = [self._reference_outputs, *filter(None, others)]
        quantised = any(map(self.graph.quantisation, range(len(self.graph.table.tensors))))
        least = _LEAST_LIMIT_QUANTISED if quantised or self._computes_halves() else _LEAST_LIMIT_FLOAT
        results = []
        for position, name in enumerate(self._output_names):
            ours, *theirs = ([outputs[position] for outputs in calls] for calls in (self._our_outputs, *hosts))
            spreads = (_distance(a, b) for a, b in itertools.combinations(theirs, 2))
            spread = max(filter(np.isfinite, spreads), default=0.0)
            distance = min(_distance(ours, host) for host in theirs)
            results.append(OutputResult(name, distance, spread, max(spread + min(spread, _WIDEST_MARGIN), least)))
        return results

    def check(self, on_progress: OnProgress = no_progress) -> CheckResult:
        blocks, results = self.blocks(), []
        for position, nodes in enumerate(blocks):
            on_progress(self.graph.operator(nodes[-1]), position / len(blocks))
            results.append(self.check_block(nodes))
        on_progress("the whole model", 1)
        backends = [node["backend"] for node in all_nodes(self.report)]
        on_host = backends.count(None)
        return CheckResult(self.job.label, len(backends) - on_host, on_host, results, self.check_outputs())

    def _run_host(self, kernels: str) -> list[list[Array]]:
        """Each call's outputs; none if these kernels cannot run the model."""
        try:
            engine = Engine(self.job, kernels)
            return [engine.run(call) for call in self._calls]
        except HostError:
            return []

    def _find_another_reference(self) -> None:
        """Some encodings have optimised kernels only, and products of float16 only XNNPACK's."""
        try:
            self._run_reference(OPTIMISED)
        except HostError:
            self._kernels, self._reference_outputs = XNNPACK, self._run_host(XNNPACK)
            if not self._reference_outputs:
                raise

    def _computes_halves(self) -> bool:
        graph = self.graph
        results = (
            tensor for node in graph.nodes if graph.operator(node) != "DENSIFY" for tensor in graph.outputs(node)
        )
        return any(graph.type(tensor) == "FLOAT16" for tensor in results)

    def _has_state(self) -> bool:
        tensors = range(len(self.graph.table.tensors))
        return any(self.graph.is_variable(tensor) or self.graph.type(tensor) == "RESOURCE" for tensor in tensors)

    def _run_reference(self, kernels: str) -> None:
        graph, engine = self.graph, Engine(self.job, kernels, keep_all_tensors=True)
        self._kernels = kernels
        self._reference_outputs = [engine.run(self._calls[0])]
        operands = {
            t for node in graph.nodes if graph.is_function(node) for t in graph.inputs(node) + graph.outputs(node)
        }
        computed = (t for t in operands if not (graph.is_constant(t) or graph.is_variable(t) or t in graph.decoders))
        self._values = {tensor: engine.tensor(tensor) for tensor in computed}
        self._reference_outputs += [engine.run(call) for call in self._calls[1:]]

    def _run_node(self, node: int, values: Values, options: Options | None = None) -> Values:
        """`values` with this node's results, from the reference or, with `options`, from Slipstream."""
        piece = cut(self.graph, [node], values)
        engine = Engine(Job(piece.content), self._kernels if options is None else OPTIMISED, options)
        results = engine.run([values[tensor] for tensor in piece.inputs])
        return {**values, **dict(zip(piece.outputs, results, strict=True))}

    def _judge(self, result: BlockResult, piece: Cut, inputs: list[Array], actual: list[Array]) -> None:
        graph, values = self.graph, self._values
        expected = [values[tensor] for tensor in piece.outputs]
        producers = {tensor: node for node in result.nodes for tensor in graph.outputs(node)}
        allowed = [tolerance.own_rounding(graph, producers[t], values[t]) for t in piece.outputs]

        def within_bounds(wanted: Sequence[Array]) -> bool:
            errors = map(tolerance.largest_error, actual, wanted)
            return all(error <= bound for error, bound in zip(errors, allowed, strict=True))

        rounds_inside = len(result.nodes) > 1 and any(tolerance.is_stepped(values[tensor]) for tensor in producers)
        if rounds_inside and not within_bounds(expected):
            # Later operators magnify a step of difference in an inner tensor beyond any useful bound. But fusion keeps
            # each rounding, so the result must be that of our own operators, which are each held to the reference.
            chain: Values = values
            for node in result.nodes:
                chain = self._run_node(node, chain, self.options)
            expected, result.against = [chain[tensor] for tensor in piece.outputs], "its operators run one by one"
        elif not within_bounds(expected):  # Only now is the dearer bound worth finding.
            propagated = tolerance.propagated_rounding(graph, result.nodes, values, self._run_node)
            allowed = [max(bound, propagated[tensor]) for bound, tensor in zip(allowed, piece.outputs, strict=True)]
        errors = list(map(tolerance.largest_error, actual, expected))
        worst = max(range(len(errors)), key=lambda i: (errors[i] > allowed[i], errors[i] / (allowed[i] or 1)))
        result.error, result.allowed = errors[worst], allowed[worst]
        result.unit = "steps" if tolerance.is_stepped(expected[worst]) else ""
        result.verdict = "agrees" if within_bounds(expected) else "differs"
        if result.verdict == "differs":
            for kernels, name in ((OPTIMISED, "optimised"), (XNNPACK, "XNNPACK")):
                with contextlib.suppress(HostError):
                    if within_bounds(Engine(Job(piece.content), kernels).run(inputs)):
                        result.verdict = "reference is the outlier"
                        result.note = f"LiteRT's {name} kernels give Slipstream's result, not the reference's"
                        return
