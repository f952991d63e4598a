"use strict";

// Pixels for each unit of the drawing. Below FAR a node shows only its name.
const SCALE = { far: 0.55, readable: 0.7, natural: 1, most: 3 };
const ZOOM_STEP = 1.3;
const MAP_PIXELS = { width: 140, height: 260, least: 40 };
// A pointer that moves less is a click.
const DRAG_PIXELS = 4;

const all = (root, selector) => [...root.querySelectorAll(selector)];
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const middle = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
const viewBox = ({ x, y, width, height }) => `${x} ${y} ${width} ${height}`;
const pointIn = (svg, event) => new DOMPoint(event.x, event.y).matrixTransform(svg.getScreenCTM().inverse());

function boxOf(node) {
  const { e: x, f: y } = node.transform.baseVal.getItem(0).matrix;
  const { width, height } = node.querySelector(".box");
  return { x, y, width: width.baseVal.value, height: height.baseVal.value };
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// The part of a drawing that is in view.
class Camera {
  constructor(svg) {
    const { x, y, width, height } = svg.viewBox.baseVal;
    this.svg = svg;
    this.whole = { x, y, width, height };
    this.centre = middle(this.whole);
    this.scale = SCALE.natural;
  }

  get window() {
    const [width, height] = [this.svg.clientWidth / this.scale, this.svg.clientHeight / this.scale];
    return { x: this.centre.x - width / 2, y: this.centre.y - height / 2, width, height };
  }

  get fittingScale() {
    return Math.min(this.svg.clientWidth / this.whole.width, this.svg.clientHeight / this.whole.height, SCALE.natural);
  }

  move(centre = this.centre, scale = this.scale) {
    if (!this.svg.clientWidth || !this.svg.clientHeight) return;
    const { x, y, width, height } = this.whole;
    this.centre = { x: clamp(centre.x, x, x + width), y: clamp(centre.y, y, y + height) };
    this.scale = scale;
    this.svg.setAttribute("viewBox", viewBox(this.window));
    this.svg.style.setProperty("--pixel", `${1 / scale}px`);
    this.svg.classList.toggle("far", scale < SCALE.far);
    this.svg.dispatchEvent(new Event("moved"));
  }

  pan(right, down) {
    this.move({ x: this.centre.x + right / this.scale, y: this.centre.y + down / this.scale });
  }

  zoom(factor, fixed = this.centre) {
    const scale = clamp(this.scale * factor, this.fittingScale / ZOOM_STEP, SCALE.most);
    const towards = (axis) => fixed[axis] + ((this.centre[axis] - fixed[axis]) * this.scale) / scale;
    this.move({ x: towards("x"), y: towards("y") }, scale);
  }

  fit() {
    this.move(middle(this.whole), this.fittingScale);
  }

  // Near enough to read, and with as little as can be of what lies outside the drawing.
  approach(box) {
    this.scale = Math.max(this.scale, SCALE.natural);
    const within = (axis, size) => {
      const play = Math.max(this.whole[size] - this.window[size], 0) / 2;
      return clamp(middle(box)[axis], middle(this.whole)[axis] - play, middle(this.whole)[axis] + play);
    };
    this.move({ x: within("x", "width"), y: within("y", "height") });
  }

  shows(box) {
    const { x, y, width, height } = this.window;
    return Math.max(x - box.x, y - box.y, box.x + box.width - x - width, box.y + box.height - y - height) < 1;
  }
}

function followPointer(camera) {
  const svg = camera.svg;
  let last = null;
  svg.addEventListener("pointerdown", (event) => (last = event));
  svg.addEventListener("pointermove", (event) => {
    if (!last || event.buttons !== 1 || event.pointerId !== last.pointerId) return;
    const [right, down] = [last.clientX - event.clientX, last.clientY - event.clientY];
    if (!svg.hasPointerCapture(event.pointerId) && Math.hypot(right, down) < DRAG_PIXELS) return;
    // Captured, a drag does not end as a click on a node.
    svg.setPointerCapture(event.pointerId);
    camera.pan(right, down);
    last = event;
  });
  const onWheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const factor = clamp(Math.exp((-event.deltaY * pixels) / 100), 1 / ZOOM_STEP, ZOOM_STEP);
    if (event.ctrlKey || event.metaKey) camera.zoom(factor, pointIn(svg, event));
    else camera.pan(event.deltaX * pixels, event.deltaY * pixels);
  };
  svg.addEventListener("wheel", onWheel, { passive: false });
}

// The whole plan in small, while some of it is out of view. Returns a mark for each node.
function drawMap(map, camera, nodes) {
  const { whole, svg } = camera;
  const rectangle = (attributes) =>
    map.appendChild(setAttributes(document.createElementNS(map.namespaceURI, "rect"), attributes));
  const scale = Math.min(MAP_PIXELS.width / whole.width, MAP_PIXELS.height / whole.height);
  const [width, height] = [whole.width, whole.height].map((size) => Math.max(size * scale, MAP_PIXELS.least));
  setAttributes(map, { width, height, viewBox: viewBox(whole), preserveAspectRatio: "none" });
  for (const edge of all(svg, ".edge")) map.append(edge.cloneNode());
  const marks = nodes.map((node) => {
    const miss = ["worst", "missed"].find((name) => node.classList.contains(name)) ?? "";
    return rectangle({ ...boxOf(node), class: miss, fill: node.querySelector(".box").getAttribute("fill") });
  });
  const frame = rectangle({ class: "window" });
  svg.addEventListener("moved", () => {
    setAttributes(frame, camera.window);
    map.toggleAttribute("hidden", camera.shows(whole));
  });
  for (const type of ["pointerdown", "pointermove"]) {
    map.addEventListener(type, (event) => event.buttons === 1 && camera.move(pointIn(map, event)));
  }
  return marks;
}

// The graph of one statement, with its tools and details. Nodes are known by their position.
class PlanView {
  constructor(section) {
    this.section = section;
    this.camera = new Camera(section.querySelector(".graph"));
    this.nodes = all(section, ".node");
    this.boxes = this.nodes.map(boxOf);
    this.edges = all(section, ".graph .edge");
    this.details = all(section, ".details");
    this.marks = drawMap(section.querySelector(".map"), this.camera, this.nodes);
    this.found = [];
    this.selected = null;
    this.listen();
    this.camera.fit();
    if (this.camera.scale < SCALE.readable) this.camera.approach(this.boxes[0]);
  }

  listen() {
    const { camera, section } = this;
    const search = section.querySelector("input");
    followPointer(camera);
    new ResizeObserver(() => camera.move()).observe(camera.svg.parentElement);
    section.addEventListener("click", ({ target }) => {
      const { action, goto } = target.closest("button")?.dataset ?? {};
      if (action) this.act(action);
      else if (goto) this.visit(Number(goto));
      else if (target.closest(".node")) this.select(this.nodes.indexOf(target.closest(".node")));
    });
    this.nodes.forEach((node, position) => {
      node.addEventListener("focus", () => node.matches(":focus-visible") && this.reveal(position));
    });
    search.addEventListener("input", () => this.find(search.value));
    search.addEventListener("keydown", ({ key }) => key === "Enter" && this.selectNextFound());
    document.addEventListener("keydown", (event) => {
      if (!section.offsetParent || event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.press(event.key, this.nodes.indexOf(event.target))) event.preventDefault();
    });
  }

  act(action) {
    if (action === "fit") this.camera.fit();
    else if (action === "deselect") this.select(null);
    else this.camera.zoom(action === "in" ? ZOOM_STEP : 1 / ZOOM_STEP);
  }

  // Returns whether the key has a meaning here.
  press(key, focused) {
    const action = { "+": "in", "=": "in", "-": "out", 0: "fit", Escape: "deselect" }[key];
    if (action) this.act(action);
    else if (focused >= 0 && (key === "Enter" || key === " ")) this.select(focused);
    else if (focused >= 0 && key.startsWith("Arrow")) this.visit(this.neighbour(focused, key) ?? focused);
    else return false;
    return true;
  }

  neighbour(position, key) {
    const across = (near, far) => this.edges.find((edge) => Number(edge.dataset[near]) === position)?.dataset[far];
    if (key === "ArrowUp" || key === "ArrowDown") {
      const end = key === "ArrowUp" ? across("input", "reader") : across("reader", "input");
      return end === undefined ? undefined : Number(end);
    }
    const here = this.boxes[position];
    const distance = (other) => (this.boxes[other].x - here.x) * (key === "ArrowRight" ? 1 : -1);
    const beside = [...this.boxes.keys()].filter((other) => this.boxes[other].y === here.y && distance(other) > 0);
    return beside.sort((one, other) => distance(one) - distance(other))[0];
  }

  select(position) {
    this.selected = position;
    this.nodes.forEach((node, other) => node.classList.toggle("selected", other === position));
    this.details.forEach((details, other) => (details.hidden = other !== position));
    this.section.querySelector(".legend").hidden = position !== null;
    for (const edge of this.edges) {
      edge.classList.toggle("near", [edge.dataset.reader, edge.dataset.input].includes(String(position)));
    }
  }

  reveal(position) {
    const { camera } = this;
    if (camera.scale < SCALE.far || !camera.shows(this.boxes[position])) camera.approach(this.boxes[position]);
  }

  visit(position) {
    this.select(position);
    this.reveal(position);
    this.nodes[position].focus({ preventScroll: true });
  }

  find(text) {
    const wanted = text.trim().toLowerCase();
    const has = (element) => element.textContent.toLowerCase().includes(wanted);
    const isFound = this.details.map((details) => wanted !== "" && all(details, "h2, pre").some(has));
    for (const elements of [this.nodes, this.marks]) {
      elements.forEach((element, position) => element.classList.toggle("found", isFound[position]));
    }
    this.found = [...isFound.keys()].filter((position) => isFound[position]);
    const hint = this.found.length > 0 ? "; Enter goes to the next" : "";
    this.section.querySelector("output").value = wanted && `${this.found.length} found${hint}`;
  }

  selectNextFound() {
    if (this.found.length === 0) return;
    this.select(this.found[(this.found.indexOf(this.selected) + 1) % this.found.length]);
    this.reveal(this.selected);
  }
}

// Shows one of `panes` at a time, with a button for each in `bar`.
// A pane is opened when it is first shown, since a hidden one has no size.
function makeTabs(bar, panes, nameOf, open) {
  const unopened = new Set(panes);
  const buttons = panes.map((pane) => Object.assign(document.createElement("button"), { textContent: nameOf(pane) }));
  const show = (chosen) => {
    panes.forEach((pane, position) => (pane.hidden = position !== chosen));
    buttons.forEach((button, position) => button.setAttribute("aria-pressed", position === chosen));
    if (unopened.delete(panes[chosen])) open(panes[chosen]);
  };
  buttons.forEach((button, position) => button.addEventListener("click", () => show(position)));
  bar.append(...buttons);
  bar.hidden = panes.length < 2;
  if (panes.length > 0) show(0);
}

document.addEventListener("DOMContentLoaded", () => {
  const openView = (view) => view.matches(".plan") && new PlanView(view);
  const open = (it) => makeTabs(it.querySelector("nav"), all(it, "[data-view]"), (view) => view.dataset.view, openView);
  const statements = all(document, ".statement");
  makeTabs(document.querySelector(".statements"), statements, (it) => `Query ${statements.indexOf(it) + 1}`, open);
});
