// A scene to explore: zoom, pan, point and search, by mouse, finger or keyboard.

import { count, matching, number } from "../text.js";
import { Component } from "../vendor/preact.js";
import { layersOf, projection } from "./marks.js";
import { html } from "./parts.js";

const OWN_GROUPINGS = ["groups", "blocks", "layers"]; // Any other has the name of a variable.
const STEP = 1.4;
const REACH = { mouse: 12, touch: 24 }; // Pixels within which a point is pointed at.
const TAP = 8; // A finger that moves less has tapped.
const [LEAST_ZOOM, MOST_ZOOM] = [0.2, 1e5];

/** The view that shows a box. A view is its centre, and the pixels for one unit. */
function viewOf([low, high], { width, height }) {
  const scale = Math.min((0.84 * width) / Math.max(high[0] - low[0], 1e-3), (0.86 * height) / Math.max(high[1] - low[1], 1e-3));
  return { x: (low[0] + high[0]) / 2, y: (low[1] + high[1]) / 2, scale };
}

export class Plane extends Component {
  state = { size: null, view: null, pointed: null }; // With no view, the whole scene is shown.
  fingers = new Map();

  get whole() {
    return viewOf(this.props.scene.limits, this.state.size);
  }

  get view() {
    return this.moved ?? this.state.view ?? this.whole;
  }

  /** Several events may come before the next drawing. */
  show(view) {
    this.moved = view ?? this.whole;
    this.setState({ view, pointed: null }, () => (this.moved = null));
  }

  componentDidMount() {
    this.observer = new ResizeObserver(([{ contentRect: { width, height } }]) => {
      if (width) this.setState({ size: { width, height } });
    });
    this.observer.observe(this.frame);
    const { width, height } = this.frame.getBoundingClientRect();
    this.setState({ size: { width, height } });
  }

  componentWillUnmount() {
    this.observer.disconnect();
  }

  componentDidUpdate({ scene, find }) {
    if (String(scene.limits) !== String(this.props.scene.limits)) this.show(null);
    else if (find !== this.props.find && this.state.size) this.reachFound();
  }

  found() {
    const { scene, find } = this.props;
    if (this.search?.scene !== scene || this.search.find !== find) {
      this.search = { scene, find, found: scene.sides.map(({ labels }) => (find ? matching(labels, find) : [])) };
    }
    return this.search.found;
  }

  /** Bring what was found into sight. */
  reachFound() {
    const places = this.found().flatMap((matches, side) => matches.map((k) => this.props.scene.sides[side].places[k]));
    const { at, inside } = projection(this.view, this.state.size);
    if (places.every((place) => inside(at(place)))) return;
    const box = [Math.min, Math.max].map((end) => [0, 1].map((k) => places.reduce((extreme, place) => end(extreme, place[k]), places[0][k])));
    const view = viewOf(box, this.state.size);
    this.show({ ...view, scale: Math.min(view.scale, this.view.scale) });
  }

  /** The point at (dx, dy) from the centre stays there. */
  zoom(factor, dx = 0, dy = 0) {
    const { x, y, scale } = this.view;
    const next = Math.min(Math.max(scale * factor, LEAST_ZOOM * this.whole.scale), MOST_ZOOM * this.whole.scale);
    const kept = 1 / scale - 1 / next;
    this.show({ x: x + dx * kept, y: y - dy * kept, scale: next });
  }

  pan(dx, dy) {
    const { x, y, scale } = this.view;
    this.show({ x: x - dx / scale, y: y + dy / scale, scale });
  }

  position({ clientX, clientY }) {
    const { left, top } = this.frame.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  zoomAt(factor, [x, y]) {
    this.zoom(factor, x - this.state.size.width / 2, y - this.state.size.height / 2);
  }

  point([x, y], reach) {
    const { at } = projection(this.view, this.state.size);
    const near = [];
    for (const { labels, places } of [...this.props.scene.sides, this.props.scene.centroids].filter(Boolean)) {
      places.forEach((place, k) => {
        const [px, py] = at(place);
        const gap = Math.hypot(px - x, py - y);
        if (gap < reach) near.push({ gap, label: labels[k], place });
      });
    }
    const lines = near.sort((a, b) => a.gap - b.gap).slice(0, 4).map(({ label, place }) => `${label} (${place.map((coordinate) => number(coordinate)).join(", ")})`);
    if (near.length > 4) lines.push(`and ${count(near.length - 4)} more`);
    if (near.length || this.state.pointed) this.setState({ pointed: near.length ? { x, y, text: lines.join("\n") } : null });
  }

  events = {
    onPointerDown: (event) => {
      this.frame.setPointerCapture(event.pointerId);
      this.travel = this.fingers.size ? Infinity : 0;
      this.fingers.set(event.pointerId, this.position(event));
    },
    onPointerMove: (event) => {
      const [before, now] = [this.fingers.get(event.pointerId), this.position(event)];
      if (!before) return this.point(now, REACH.mouse);
      const other = [...this.fingers].find(([id]) => id !== event.pointerId)?.[1];
      const [dx, dy] = [now[0] - before[0], now[1] - before[1]];
      this.fingers.set(event.pointerId, now);
      this.travel += Math.hypot(dx, dy);
      if (other) {
        const [wide, was] = [now, before].map(([x, y]) => Math.hypot(x - other[0], y - other[1]));
        if (wide && was) this.zoomAt(wide / was, other);
      } else if (this.travel > TAP && (this.state.view || event.pointerType !== "touch")) this.pan(dx, dy);
    },
    onPointerUp: (event) => {
      if (this.fingers.delete(event.pointerId) && this.travel <= TAP) this.point(this.position(event), REACH[event.pointerType] ?? REACH.touch);
    },
    onPointerCancel: (event) => this.fingers.delete(event.pointerId),
    onPointerLeave: (event) => event.pointerType === "mouse" && this.setState({ pointed: null }),
    onWheel: (event) => {
      // Otherwise the map would catch a wheel that is scrolling the page.
      if (!(event.ctrlKey || event.metaKey || document.activeElement === this.frame)) return;
      event.preventDefault();
      this.zoomAt(Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 200, 0.3)), this.position(event));
    },
    onKeyDown: (event) => {
      const action = {
        ArrowLeft: () => this.pan(40, 0), ArrowRight: () => this.pan(-40, 0), ArrowUp: () => this.pan(0, 40), ArrowDown: () => this.pan(0, -40),
        "+": () => this.zoom(STEP), "=": () => this.zoom(STEP), "-": () => this.zoom(1 / STEP), 0: () => this.show(null),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    },
  };

  keepFrame = (node) => void (this.frame = node);

  /** Pointing changes only the tooltip, and must not cost a drawing. */
  layers() {
    const inputs = [this.props.scene, this.props.find, this.state.view, this.state.size];
    if (!this.drawn?.inputs.every((input, k) => input === inputs[k])) {
      this.drawn = { inputs, ...layersOf(this.props.scene, this.view, this.state.size, this.found(), this.view.scale > this.whole.scale) };
    }
    return this.drawn;
  }

  render({ scene, busy }, { size, view, pointed }) {
    const { nodes, unnamed, dense } = size ? this.layers() : {};
    const keys = [
      ...scene.groups.map(({ name, colour }) => ["■", name, colour]),
      ...scene.sides.map(({ name, colour }, k) => ["●△"[k], name, colour]).filter(([, name]) => name),
    ];
    const tip = pointed && { top: `${pointed.y + 16}px`, ...(pointed.x < size.width / 2 ? { left: `${pointed.x}px` } : { right: `${size.width - pointed.x}px` }) };
    return html`
      <figure id="plane" aria-busy=${busy}>
        <h3 id="plane-title">${scene.title}</h3>
        <div id="legend">
          <p>${scene.groups.length > 0 && !OWN_GROUPINGS.includes(scene.group_by) && html`<span>${scene.group_by}:</span>`}${keys.map(([mark, name, colour]) => html`<span style=${{ color: colour }}>${mark} ${name}</span>`)}</p>
          <span id="zoom">
            <button id="zoom-in" type="button" aria-label="Zoom in" onClick=${() => this.zoom(STEP)}>+</button>
            <button id="zoom-out" type="button" aria-label="Zoom out" onClick=${() => this.zoom(1 / STEP)}>−</button>
            <button id="zoom-reset" type="button" onClick=${() => this.show(null)}>Reset</button>
          </span>
        </div>
        <p id="title-y">↑ ${scene.axes[1]}</p>
        <div id="frame">
          <svg id="map" class=${view ? "zoomed" : ""} ref=${this.keepFrame} tabindex="0" role="img" ...${this.events}
            aria-label="The map. Plus and minus zoom, and the arrow keys move it. The estimates below have its numbers.">${nodes}</svg>
          ${pointed && html`<div id="tooltip" style=${tip}>${pointed.text}</div>`}
        </div>
        <p id="title-x">${scene.axes[0]} →</p>
        <figcaption id="caption">
          ${dense && "Shading counts the points, on a log scale. "}${unnamed > 0 && `No room for ${count(unnamed)} of the labels: zoom in, or search for one. `}${scene.caption}
        </figcaption>
      </figure>`;
  }
}
