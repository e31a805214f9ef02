"use strict";

// Shows the node that the address names, and marks its edges and neighbours.
function showSelection() {
  document.querySelectorAll(".near").forEach((element) => element.classList.remove("near"));
  const details = document.getElementById("details");
  const node = document.getElementById(location.hash.slice(1));
  details.hidden = !node?.dataset.row;
  if (details.hidden) return;
  details.textContent = node.title;

  const graph = node.closest(".graph");
  for (const wire of graph.querySelectorAll(`path[data-rows~="${node.dataset.row}"]`)) {
    const [source, ...readers] = wire.dataset.rows.split(" ");
    wire.classList.add("near");
    for (const row of source === node.dataset.row ? readers : [source]) {
      graph.querySelector(`[data-row="${row}"]`).classList.add("near");
    }
  }
}

addEventListener("hashchange", showSelection);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") location.hash = "none";
});
showSelection();
