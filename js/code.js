import { createButton, getBytes, createElement, setText } from "./dom.js";

/** @type {import("@anywidget/types").Render<{code: string}>} */
function render({ model, el }) {
  // Every view receives the reply, and only the one that sent the request saves it.
  const requestId = Math.random();
  const code = createElement("pre", "rbm-code");
  code.tabIndex = 0;
  code.ariaLabel = "A script that repeats this run";
  const tools = createElement(
    "div",
    "rbm-tools",
    createButton("Update", () => model.send({})),
    createButton("Download script", () => model.send({ download: "run.py", requestId })),
    createButton("Download PNG", () => model.send({ download: "dashboard.png", requestId })),
  );
  el.classList.add("rbm-part", "rbm-tab");
  el.append(code, tools);

  /**
   * @param {{name: string, requestId: number}} message
   * @param {DataView[]} buffers
   */
  function saveDownload(message, [content]) {
    if (message.requestId !== requestId) return;
    const link = createElement("a", "");
    link.href = URL.createObjectURL(new Blob([getBytes(content).slice()]));
    link.download = message.name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  const updateView = () => setText(code, model.get("code"));
  updateView();
  model.send({});
  model.on("change:code", updateView);
  model.on("msg:custom", saveDownload);
  return () => {
    model.off("change:code", updateView);
    model.off("msg:custom", saveDownload);
  };
}

export default { render };
