import { getBytes, createElement, setText } from "./dom.js";

/**
 * @typedef {object} Picture
 * @property {string} title
 * @property {string} caption
 * @property {number} width
 * @property {number} height
 * @property {DataView} pixels A palette index for each pixel, or RGBA where there is no palette.
 * @property {string | null} palette
 * @property {boolean} stretch Whether it fills its box, or keeps its pixels square.
 * @property {string[]} labels One for each row of the picture.
 * @property {string} note
 * @property {string[]} axis Labels under its ends.
 * @property {number[] | null} cells Set if a click chooses a unit.
 * @property {boolean} is_canvas Whether it can be painted on.
 *
 * @typedef {object} Traits
 * @property {{serial: number, pictures: Record<string, Picture>}} frame
 * @property {Record<string, DataView>} palettes 256 RGBA colours each.
 * @property {boolean} on_demand Whether each frame must be requested.
 */

/** The kernel stops sending after twice this many unacknowledged frames. */
const FRAMES_PER_ACKNOWLEDGEMENT = 10;

/** Pictures with fewer pixels across than this are enlarged without smoothing. */
const MIN_SMOOTHED_WIDTH = 100;

/**
 * Where a pointer is in a picture, as fractions of its width and height.
 * @param {PointerEvent} event
 * @param {Element} box
 * @param {Picture} picture
 */
function getRelativePosition(event, box, picture) {
  let { left, top, width, height } = box.getBoundingClientRect();
  if (!picture.stretch) {
    const scale = Math.min(width / picture.width, height / picture.height);
    [width, height] = [scale * picture.width, scale * picture.height];
  }
  return { x: (event.clientX - left) / width, y: (event.clientY - top) / height };
}

/**
 * @param {string} name
 * @param {(message: object) => void} send
 */
function createPanel(name, send) {
  const [title, note] = [createElement("span", "rbm-title"), createElement("span", "rbm-note")];
  const [labels, canvas] = [createElement("div", "rbm-labels"), createElement("canvas", "rbm-canvas")];
  const [axis, caption] = [createElement("div", "rbm-axis"), createElement("div", "rbm-caption")];
  const box = createElement("div", "rbm-picture", labels, canvas);
  const root = createElement(
    "div",
    `rbm-panel rbm-${name}`,
    createElement("div", "rbm-heading", title, note),
    box,
    axis,
    caption,
  );
  canvas.role = "img";
  /** @type {Picture} */
  let shown;

  /** @param {PointerEvent} event */
  function handlePointerEvent(event) {
    const isClick = event.type === "pointerdown";
    if (event.buttons !== 1 || !(shown.is_canvas || (isClick && shown.cells))) return;
    const { x, y } = getRelativePosition(event, canvas.hidden ? labels : canvas, shown);
    if (Math.min(x, y) >= 0 && Math.max(x, y) <= 1) send({ picture: name, x, y });
  }
  box.addEventListener("pointerdown", handlePointerEvent);
  box.addEventListener("pointermove", handlePointerEvent);

  /**
   * @param {Picture} picture
   * @param {Uint32Array | undefined} palette
   */
  function paintPicture(picture, palette) {
    shown = picture;
    box.dataset.use = picture.is_canvas ? "paint" : picture.cells ? "choose" : "";
    box.title = picture.cells ? "Click a unit to inspect it" : "";
    axis.replaceChildren(...picture.axis.map((text) => createElement("span", "", text)));
    setText(title, picture.title);
    setText(note, picture.note);
    setText(caption, picture.caption);
    note.title = picture.note;
    canvas.ariaLabel = picture.title;
    while (labels.children.length > picture.labels.length) labels.lastChild?.remove();
    picture.labels.forEach((text, row) => {
      const label = labels.children[row] ?? labels.appendChild(createElement("span", ""));
      setText(label, text);
      label.setAttribute("title", text);
    });

    canvas.hidden = picture.width === 0;
    if (canvas.hidden) return;
    canvas.classList.toggle("rbm-stretch", picture.stretch);
    canvas.classList.toggle("rbm-coarse", picture.width < MIN_SMOOTHED_WIDTH);
    if (canvas.width !== picture.width) canvas.width = picture.width;
    if (canvas.height !== picture.height) canvas.height = picture.height;
    const image = new ImageData(picture.width, picture.height);
    const pixels = getBytes(picture.pixels);
    if (palette) {
      const colors = new Uint32Array(image.data.buffer);
      for (let n = 0; n < pixels.length; n++) colors[n] = palette[pixels[n]];
    } else {
      image.data.set(pixels);
    }
    canvas.getContext("2d")?.putImageData(image, 0, 0);
  }

  return { root, paintPicture };
}

/** @type {import("@anywidget/types").Render<Traits>} */
function render({ model, el }) {
  const palettes = new Map(
    Object.entries(model.get("palettes")).map(([name, colors]) => [
      name,
      new Uint32Array(getBytes(colors).slice().buffer),
    ]),
  );
  /** @type {Record<string, ReturnType<typeof createPanel>>} */
  const panels = {};
  let request = 0;
  let isVisible = false;
  let acknowledged = -Infinity;
  el.classList.add("rbm-gallery");

  function paintFrame() {
    request = 0;
    const { serial, pictures } = model.get("frame");
    const roots = Object.entries(pictures).map(([name, picture]) => {
      panels[name] ??= createPanel(name, (message) => model.send(message));
      panels[name].paintPicture(picture, palettes.get(picture.palette ?? ""));
      return panels[name].root;
    });
    const isSame = roots.length === el.children.length && roots.every((x, n) => x === el.children[n]);
    if (!isSame) el.replaceChildren(...roots);
    el.dataset.serial = String(serial);
    el.dataset.count = String(roots.length);
    if (model.get("on_demand") ? isVisible : serial - acknowledged >= FRAMES_PER_ACKNOWLEDGEMENT) {
      acknowledged = serial;
      model.send({ painted: serial });
    }
  }

  // Only the newest frame is painted, so a slow page falls no further behind.
  function schedulePaint() {
    request ||= requestAnimationFrame(paintFrame);
  }

  const visibilityObserver = new IntersectionObserver((entries) => {
    isVisible = entries[entries.length - 1].isIntersecting;
    schedulePaint();
  });
  visibilityObserver.observe(el);
  schedulePaint();
  model.on("change:frame", schedulePaint);
  return () => {
    visibilityObserver.disconnect();
    cancelAnimationFrame(request);
    model.off("change:frame", schedulePaint);
  };
}

export default { render };
