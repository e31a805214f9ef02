"""Times loading, planning and a first run of generated graphs at two sizes, to show how that grows with the nodes.

python scripts/bench_scaling.py [FORM...] [--nodes 1000 10000]

The time is the processor's, and includes the host's own work on the model.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np

import slipstream
from slipstream.hosts import litert
from slipstream.modelfile import GraphBuilder, ModelBuilder, Tensor
from slipstream.report import all_nodes

IMAGE = (1, 4, 4, 8)
Form = Callable[[GraphBuilder, Tensor, int], Tensor]


def image(g: GraphBuilder, name: str, *inputs: Tensor) -> Tensor:
    result: Tensor = g.op(name, inputs, g.tensor(IMAGE))
    return result


def convolve(g: GraphBuilder, x: Tensor) -> Tensor:
    weights = np.random.default_rng(len(g.tensors)).uniform(-0.1, 0.1, (8, 1, 1, 8)).astype(np.float32)
    return image(g, "CONV_2D", x, g.constant(weights), g.constant(weights[0, 0, 0]))


def chain(length: int, block: Callable[[GraphBuilder, Tensor], Tensor]) -> Form:
    def build(g: GraphBuilder, x: Tensor, nodes: int) -> Tensor:
        for _ in range(nodes // length):
            x = block(g, x)
        return x

    return build


def residual(g: GraphBuilder, x: Tensor) -> Tensor:
    return image(g, "ADD", x, convolve(g, image(g, "LOGISTIC", convolve(g, x))))


def rearranged(g: GraphBuilder, x: Tensor) -> Tensor:
    turned = image(g, "TRANSPOSE", x, g.constant([0, 2, 1, 3]))
    return image(g, "RESHAPE", image(g, "TANH", turned), g.constant(IMAGE))


def on_two_back_ends(g: GraphBuilder, x: Tensor) -> Tensor:
    return image(g, "ATAN2", convolve(g, x), x)


def shaped_by_data(g: GraphBuilder, x: Tensor) -> Tensor:
    zero = g.op("ARG_MAX", [g.op("MEAN", [x, g.constant([1, 2, 3])]), g.constant(0)], g.tensor([], "int32"))
    return image(g, "CUMSUM", x, zero)


def constants(g: GraphBuilder, x: Tensor, nodes: int) -> Tensor:
    start = g.constant(np.ones(IMAGE, np.float32))
    return image(g, "ADD", x, chain(1, lambda g, y: image(g, "TANH", y))(g, start, nodes - 1))


def concatenated(g: GraphBuilder, x: Tensor, nodes: int) -> Tensor:
    result: Tensor = g.op("CONCATENATION", [convolve(g, x) for _ in range(nodes - 1)], axis=3)
    return result


def skipping(g: GraphBuilder, x: Tensor, nodes: int) -> Tensor:
    """Half of the results are alive at once, as in a U-Net."""
    skips = [x := convolve(g, x) for _ in range(nodes // 2)]
    for skip in reversed(skips):
        x = image(g, "MUL", x, skip)
    return x


def unrolled(g: GraphBuilder, x: Tensor, nodes: int) -> Tensor:
    """A sequence is cut into its steps, and their results are stacked."""
    steps = [g.tensor(IMAGE) for _ in range(nodes // 2)]
    g.op("UNPACK", [g.input([len(steps), *IMAGE])], steps, num=len(steps))
    results = [x := image(g, "ADD", convolve(g, x), step) for step in steps]
    result: Tensor = g.op("PACK", results, values_count=len(results))
    return result


FORMS: dict[str, Form] = {
    "convolutions": chain(1, convolve),
    "residual": chain(4, residual),
    "elementwise": chain(1, lambda g, x: image(g, "TANH", x)),
    "rearranged": chain(3, rearranged),
    "two-back-ends": chain(2, on_two_back_ends),
    "shaped-by-data": chain(3, shaped_by_data),
    "constants": constants,
    "concatenated": concatenated,
    "skipping": skipping,
    "unrolled": unrolled,
}


def seconds_to_start(form: Form, nodes: int) -> float:
    model = ModelBuilder()
    model.main.output(form(model.main, model.main.input(IMAGE), nodes))
    content = model.build()
    delegate = slipstream.load(number_of_threads=1)
    times = []
    for _ in range(2):
        start = time.process_time()
        interpreter = litert().Interpreter(model_content=content, experimental_delegates=[delegate])
        interpreter.allocate_tensors()
        interpreter.invoke()
        times.append(time.process_time() - start)
    if not all(node["backend"] for node in all_nodes(delegate.report())):
        raise SystemExit("a node was left to the host")
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("forms", nargs="*", metavar="FORM", help=f"among {', '.join(FORMS)}")
    parser.add_argument("--nodes", type=int, nargs=2, default=(1000, 10000))
    args = parser.parse_args()
    if unknown := set(args.forms) - set(FORMS):
        parser.error(f"there is no form {', '.join(sorted(unknown))}")
    print(f"{'nodes':16}{args.nodes[0]:>12}{args.nodes[1]:>12}{'ratio':>8}")
    for name in args.forms or FORMS:
        small, large = (seconds_to_start(FORMS[name], nodes) for nodes in args.nodes)
        print(f"{name:16}{small * 1e3:9.1f} ms{large * 1e3:9.1f} ms{large / small:8.1f}", flush=True)


if __name__ == "__main__":
    main()
