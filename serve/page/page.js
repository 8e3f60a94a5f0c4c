// Names and messages come from models and clients, so they are only ever set as text.
"use strict";

const LONGEST_RESPONSE_SHOWN = 20000;
const cards = new Map();

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const milliseconds = (time) => `${Number(time.toPrecision(3))} ms`;

function describeBox(box) {
  const ops = box.ops.toSorted((a, b) => b[1] - a[1]);
  const facts = ops.map(([op, count]) => (count > 1 ? `${count} ${op}` : op)).filter((op) => op !== box.name);
  if (box.weights > 0) facts.unshift(`${compact.format(box.weights)} weights`);
  return (box.repeats > 1 ? `${box.repeats} times: ` : "") + facts.join(", ");
}

// Puts each box in the row below the lowest box that feeds it. Boxes come in the order in which
// they run, so an arrow to an earlier box closes a loop and does not count.
function drawDiagram({ boxes, arrows }) {
  const [width, height, across, down] = [200, 34, 216, 58];
  const rows = [];
  const places = [];
  boxes.forEach((box, index) => {
    const feeders = arrows.filter(({ from, to }) => to === index && from < index);
    const row = Math.max(-1, ...feeders.map(({ from }) => places[from].row)) + 1;
    rows[row] = (rows[row] ?? 0) + 1;
    places.push({ row, column: rows[row] - 1 });
  });
  const columns = Math.max(1, ...rows);
  const margin = 50;
  for (const place of places) {
    place.x = margin + (place.column + (columns - rows[place.row] + 1) / 2) * across;
    place.y = 1 + place.row * down;
  }

  const svg = shape("svg", { width: columns * across + 2 * margin, height: rows.length * down });
  for (const arrow of arrows) {
    const [from, to] = [places[arrow.from], places[arrow.to]];
    const isDirect = to.row === from.row + 1;
    const [start, bend] = [from.y + height, (from.y + height + to.y) / 2];
    const [left, right] = [from.x - width / 2, to.x - width / 2];
    const outside = Math.min(left, right) - margin;
    const [side, otherSide] = [from.y + height / 2, to.y + height / 2];
    const d = isDirect
      ? `M${from.x},${start} C${from.x},${bend} ${to.x},${bend} ${to.x},${to.y} m-3,-4 l3,4 l3,-4`
      : `M${left},${side} C${outside},${side} ${outside},${otherSide} ${right},${otherSide}`;
    svg.append(shape("path", { d }));
    if (isDirect && from.x === to.x && arrow.shape !== "[...]") {
      svg.append(shape("text", { class: "shape", x: from.x + 8, y: bend + 3 }, arrow.shape));
    }
  }
  boxes.forEach((box, index) => {
    const { x, y } = places[index];
    const facts = box.is_end ? "" : describeBox(box);
    const group = shape("g", { class: box.is_end ? "end" : box.weights > 0 ? "weighted" : "" });
    group.append(
      shape("title", {}, `${box.name}\n${facts}`),
      shape("rect", { x: x - width / 2, y, width, height, rx: 6 }),
      shape("text", { x, y: y + (facts ? 14 : 21) }, shortened(box.name, 28)),
      shape("text", { class: "facts", x, y: y + 28 }, shortened(facts, 36)),
    );
    svg.append(group);
  });
  return svg;
}

class Card {
  constructor(name) {
    this.name = name;
    this.root = document.querySelector("#model").content.firstElementChild.cloneNode(true);
    this.part("h2").textContent = name;
    this.part(".version").onchange = () => this.showVersion();
    this.part(".signature").onchange = () => this.showSignature();
    this.part("form").onsubmit = (event) => {
      event.preventDefault();
      this.predict();
    };
    document.querySelector("#models").append(this.root);
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  update(model, time) {
    const successes = model.requests - model.errors;
    const last = this.last ?? { time: time - 1000, requests: model.requests, successes: 0, seconds: 0 };
    const rate = ((model.requests - last.requests) * 1000) / (time - last.time);
    this.part(".requests").textContent = model.requests.toLocaleString("en");
    this.part(".errors").textContent = model.errors.toLocaleString("en");
    this.part(".rate").textContent = compact.format(rate);
    if (successes > last.successes) {
      const mean = (model.seconds - last.seconds) / (successes - last.successes);
      this.part(".latency").textContent = milliseconds(mean * 1000);
    } else if (successes === 0) {
      this.part(".latency").textContent = "–";
    }
    this.last = { time, requests: model.requests, successes, seconds: model.seconds };

    // The form is left alone unless the versions have changed, since someone may be typing in it.
    const versions = JSON.stringify(model.versions);
    if (versions === this.shownVersions) return;
    this.shownVersions = versions;
    this.showVersions(model.versions.filter(({ state, error }) => state !== "END" || error));
  }

  showVersions(versions) {
    const lines = versions.map(({ number, state, error, labels }) => {
      const text = `Version ${number}${labels.length ? ` (${labels.join(", ")})` : ""}`;
      if (error) return element("li", `${text} failed: ${error}`, "bad");
      return element("li", `${text} is ${state.toLowerCase()}`, state === "AVAILABLE" ? "good" : "");
    });
    this.part(".versions").replaceChildren(...(lines.length ? lines : [element("li", "No version yet")]));
    this.versions = versions.filter(({ state }) => state === "AVAILABLE");
    this.part(".details").hidden = this.versions.length === 0;
    const chosen = this.part(".version").value;
    this.offer(".version", this.versions.map(({ number }) => number), chosen);
    if (this.versions.length > 0 && this.part(".version").value !== chosen) this.showVersion();
  }

  offer(selector, choices, preferred) {
    const options = choices.map((choice) => new Option(choice, choice, false, choice === preferred));
    this.part(selector).replaceChildren(...options);
  }

  showVersion() {
    this.version = this.versions[this.part(".version").selectedIndex];
    const keys = this.version.signatures.map(({ key }) => key);
    this.offer(".signature", keys, this.part(".signature").value || "serving_default");
    this.showSignature();
  }

  async showSignature() {
    const signature = this.version.signatures[this.part(".signature").selectedIndex];
    this.signature = signature;
    const row = (role) => (entry) => {
      const line = element("tr");
      line.append(...[role, entry.key, entry.dtype, entry.shape].map((text) => element("td", text)));
      return line;
    };
    this.part("tbody").replaceChildren(...signature.inputs.map(row("Input")), ...signature.outputs.map(row("Output")));
    this.path = `v1/models/${encodeURIComponent(this.name)}/versions/${this.version.number}:predict`;
    this.part(".path").textContent = `POST /${this.path}`;

    const place = [this.name, this.version.number, signature.key].map(encodeURIComponent).join("/");
    const [example, diagram] = await Promise.all([
      fetch(`ui/example/${place}`).then((response) => response.text()),
      fetch(`ui/diagram/${place}`).then((response) => response.json()),
    ]);
    if (signature !== this.signature) return;
    if (example !== this.example) this.part("textarea").value = this.example = example;
    this.part(".picture").replaceChildren(diagram.error ? element("p", diagram.error, "bad") : drawDiagram(diagram));
  }

  async predict() {
    const [button, outcome, shown] = ["button", ".outcome", ".response"].map((name) => this.part(name));
    button.disabled = true;
    const start = performance.now();
    try {
      const response = await fetch(this.path, { method: "POST", body: this.part("textarea").value });
      shown.textContent = shortened(await response.text(), LONGEST_RESPONSE_SHOWN);
      shown.hidden = false;
      outcome.textContent = `${response.status} ${response.statusText} in ${milliseconds(performance.now() - start)}`;
      outcome.className = `outcome ${response.ok ? "good" : "bad"}`;
    } catch {
      shown.hidden = true;
      outcome.textContent = "The server does not answer.";
      outcome.className = "outcome bad";
    }
    button.disabled = false;
  }
}

async function refresh() {
  const line = document.querySelector("#server");
  try {
    const { models, pending, resident_bytes } = await (await fetch("ui/models")).json();
    line.textContent = `${pending} pending · ${Math.round(resident_bytes / 1e6)} MB in memory`;
    for (const [name, card] of cards) {
      if (models.some((model) => model.name === name)) continue;
      card.root.remove();
      cards.delete(name);
    }
    for (const model of models) {
      if (!cards.has(model.name)) cards.set(model.name, new Card(model.name));
      cards.get(model.name).update(model, performance.now());
    }
  } catch {
    line.textContent = "The server does not answer.";
  }
  setTimeout(refresh, 1000);
}

refresh();
