import { createButton, createElement, setText } from "./dom.js";

/**
 * @typedef {object} Traits
 * @property {string[]} tabs
 * @property {string} tab
 * @property {{first: number, last: number, undo: string}} step_range The steps to rewind to.
 */

/** Milliseconds between two requests for a preview. */
const PREVIEW_INTERVAL = 60;

/** @param {import("@anywidget/types").AnyModel<Traits>} model */
function createTabs(model) {
  const names = model.get("tabs");
  /** @param {string} name */
  function openTab(name) {
    model.set("tab", name);
    model.save_changes();
  }
  const tabs = names.map((name, n) => {
    const tab = createButton(name, () => openTab(name));
    tab.role = "tab";
    tab.addEventListener("keydown", (event) => {
      const move = { ArrowLeft: names.length - 1, ArrowRight: 1 }[event.key];
      if (move === undefined) return;
      event.stopPropagation();
      openTab(names[(n + move) % names.length]);
      tabs[(n + move) % names.length].focus();
    });
    return tab;
  });
  const root = createElement("div", "rbm-tabs", ...tabs);
  root.role = "tablist";
  root.ariaLabel = "Panels";

  function updateView() {
    tabs.forEach((tab, n) => (tab.ariaSelected = String(names[n] === model.get("tab"))));
  }
  return { root, updateView };
}

/** @param {import("@anywidget/types").AnyModel<Traits>} model */
function createTimeline(model) {
  /** @type {number | null} The step that the slider has been dragged to. */
  let chosen = null;
  let timer = 0;
  const slider = createElement("input", "rbm-timeline");
  slider.type = "range";
  slider.title = slider.ariaLabel = "Timeline. Drag back to see earlier filters";

  /** @param {object} message */
  function sendAction(message) {
    chosen = null;
    model.send(message);
    updateView();
    slider.focus();
  }
  const rewind = createButton("", () => sendAction({ action: "rewind", step: chosen }));
  const cancel = createButton("Now", () => sendAction({ action: "preview", step: null }));
  const undo = createButton("Undo", () => sendAction({ action: "undo" }));
  slider.addEventListener("keydown", (event) => event.key !== "Tab" && event.stopPropagation());
  slider.addEventListener("input", () => {
    chosen = slider.value === slider.max ? null : slider.valueAsNumber;
    timer ||= setTimeout(() => {
      timer = 0;
      model.send({ action: "preview", step: chosen });
    }, PREVIEW_INTERVAL);
    updateView();
  });

  function updateView() {
    const stepRange = model.get("step_range");
    if (chosen === null) {
      [slider.min, slider.max] = [String(stepRange.first), String(stepRange.last)];
      slider.value = slider.max;
    }
    slider.disabled = stepRange.first === stepRange.last;
    rewind.hidden = cancel.hidden = chosen === null;
    setText(rewind, `Rewind to ${chosen?.toLocaleString("en")}`);
    undo.disabled = !stepRange.undo;
    undo.title = stepRange.undo || "There is no change to undo";
  }
  const choices = createElement("div", "rbm-choices", rewind, cancel);
  return { root: createElement("div", "rbm-history-controls", undo, slider, choices), updateView };
}

/** @type {import("@anywidget/types").Render<Traits>} */
function render({ model, el }) {
  const [tabs, timeline] = [createTabs(model), createTimeline(model)];
  el.classList.add("rbm-navigator");
  el.append(tabs.root, timeline.root);
  tabs.updateView();
  timeline.updateView();
  model.on("change:tab", tabs.updateView);
  model.on("change:step_range", timeline.updateView);
  return () => {
    model.off("change:tab", tabs.updateView);
    model.off("change:step_range", timeline.updateView);
  };
}

export default { render };
