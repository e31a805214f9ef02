"""The graph in Graphviz's language, coloured by back end."""

from slipstream.render.colours import backend_hue
from slipstream.report import Report, steps_by_node
from slipstream.text import HOST, printable

_LONGEST_LINE = 60


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and character entities inside quotes."""
    shortened = (printable(line if len(line) <= _LONGEST_LINE else "..." + line[-_LONGEST_LINE:]) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in shortened if line)
    return '"' + "\\n".join(escaped) + '"'


def graphviz(report: Report) -> str:
    lines = ["digraph model {", "  node [shape=box, style=filled, fontname=Helvetica];"]
    for subgraph in report["subgraphs"]:
        prefix, steps = f"n{subgraph['index']}_", steps_by_node(subgraph)
        nodes = [node for node in subgraph["nodes"] if not node["folded"]]
        producers = {tensor: node["index"] for node in nodes for tensor in node["outputs"]}
        for node in nodes:
            backend = node["backend"] or HOST
            kernels = ", ".join(dict.fromkeys(step["kernel"] for step in steps.get(node["index"], [])))
            label = _label(f"{node['index']} {node['operator']}", node["name"], f"{backend} {kernels}".strip())
            colour = f'"{backend_hue(backend) / 360:.3f} 0.25 1"'
            lines.append(f"  {prefix}{node['index']} [label={label}, fillcolor={colour}];")
            sources = dict.fromkeys(producers[tensor] for tensor in node["inputs"] if tensor in producers)
            lines += [f"  {prefix}{source} -> {prefix}{node['index']};" for source in sources]
    return "\n".join([*lines, "}", ""])
