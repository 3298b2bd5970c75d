import { createButton, createElement, setText } from "./dom.js";

/**
 * @typedef {object} Layer
 * @property {string} name
 * @property {string} size
 * @property {boolean} active Whether it is being trained.
 * @property {boolean} shown Whether the pictures are of it.
 * @property {boolean} showable
 *
 * @typedef {object} Summary
 * @property {Layer[]} layers
 * @property {string} stage
 * @property {boolean} advances Whether there is a next stage.
 * @property {string} status
 * @property {string} model
 * @property {string} counts
 * @property {number | null} progress From 0 to 1, or null for a run with no end.
 * @property {string} message
 * @property {boolean} is_error
 * @property {{text: string, remedy: string}[]} findings
 */

const ACTIONS = {
  play: { label: "Play", icon: "M4 2.5v11l9.5-5.5z" },
  pause: { label: "Pause", icon: "M3.5 2.5h3.2v11H3.5zM9.3 2.5h3.2v11H9.3z" },
  step: { label: "Take one step", icon: "M3 3v10l7.5-5zM11 3h2.2v10H11z" },
};

/** @param {string} outline */
function createIcon(outline) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", outline);
  return svg;
}

/**
 * A row of buttons, one for each layer, and the stage.
 * @param {(message: object) => void} send
 */
function createDiagram(send) {
  const [layers, stage] = [createElement("div", "rbm-layers"), createElement("span", "rbm-stage")];
  const next = createButton("Next stage", () => send({ action: "next" }));
  const root = createElement("div", "rbm-diagram", layers, stage, next);
  layers.role = "group";
  layers.ariaLabel = "Layers. Choose one to picture it";

  /** @param {Summary} summary */
  function updateView(summary) {
    root.hidden = summary.layers.length === 0;
    next.hidden = !summary.advances;
    setText(stage, summary.stage);
    while (layers.children.length > summary.layers.length) layers.lastChild?.remove();
    summary.layers.forEach((layer, n) => {
      const choose = () => send({ action: "show", layer: n });
      const chip = layers.querySelectorAll("button")[n] ?? layers.appendChild(createButton("", choose));
      setText(chip, `${layer.name} · ${layer.size}`);
      chip.classList.toggle("rbm-active", layer.active);
      chip.ariaPressed = String(layer.shown);
      chip.disabled = !layer.showable;
    });
  }

  return { root, updateView };
}

/** ipywidgets leaves a slider's handle without a name, which a screen reader needs. */
function nameSliders() {
  for (const handle of document.querySelectorAll(".rbm-part .noUi-handle:not([aria-label])")) {
    const label = handle.closest(".widget-slider")?.querySelector(".widget-label");
    handle.ariaLabel = label?.textContent ?? null;
  }
}

/** @type {import("@anywidget/types").Render<{summary: Summary}>} */
function render({ model, el }) {
  const [play, pause, step] = Object.entries(ACTIONS).map(([action, look]) => {
    const control = createButton(createIcon(look.icon), () => model.send({ action }));
    control.className = `rbm-button rbm-${action}`;
    control.title = control.ariaLabel = look.label;
    return control;
  });
  const diagram = createDiagram((message) => model.send(message));
  const status = createElement("span", "rbm-status");
  const name = createElement("span", "rbm-model");
  const counts = createElement("span", "rbm-counts");
  const done = createElement("div", "rbm-done");
  const message = createElement("div", "rbm-message");
  const findings = createElement("div", "rbm-findings");
  status.role = message.role = findings.role = "status";
  el.classList.add("rbm-header");
  el.append(
    createElement("div", "rbm-bar", createElement("div", "rbm-buttons", play, pause, step), status, name, counts),
    createElement("div", "rbm-progress", done),
    diagram.root,
    message,
    findings,
  );

  function updateView() {
    const summary = model.get("summary");
    const isRunning = summary.status === "running" || summary.status === "compiling";
    play.disabled = summary.status === "running";
    pause.disabled = !isRunning;
    status.dataset.status = summary.status;
    setText(status, summary.status);
    setText(name, summary.model);
    name.title = summary.model;
    setText(counts, summary.counts);
    done.style.width = `${100 * (summary.progress ?? 0)}%`;
    diagram.updateView(summary);
    nameSliders();
    setText(message, summary.message);
    message.classList.toggle("rbm-error", summary.is_error);
    if (findings.dataset.shown !== JSON.stringify(summary.findings)) {
      findings.dataset.shown = JSON.stringify(summary.findings);
      const rows = summary.findings.map(({ text, remedy }, finding) => {
        const mend = createButton(remedy, () => model.send({ action: "mend", finding }));
        return createElement("div", "rbm-finding", createElement("span", "", text), mend);
      });
      findings.replaceChildren(...rows);
    }
  }

  updateView();
  model.on("change:summary", updateView);
  const onFocus = () => nameSliders();
  document.addEventListener("focusin", onFocus);
  return () => {
    model.off("change:summary", updateView);
    document.removeEventListener("focusin", onFocus);
  };
}

export default { render };
