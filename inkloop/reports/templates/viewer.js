"use strict";
// The rule viewer. `fire` follows trainer/controller/rules.py, and a test holds the two equal.
const base = JSON.parse(document.getElementById("rules").textContent);
const UNFOLDED = 8;
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const middle = (s) => (s.low + s.high) / 2;
const share = (s, x) => (x - s.low) / (s.high - s.low);
const SHAPES = {
  ramp: (u) => clamp(0.5 + u, 0, 1),
  sigmoid: (u) => 1 / (1 + Math.exp(-u)),
  triangle: (u) => Math.max(1 - Math.abs(u), 0),
  gaussian: (u) => Math.exp((-u * u) / 2),
};
const degree = (sets, at) =>
  sets.reduce((all, set) => all * SHAPES[set.shape]((at(set.input) - set.centre) / set.width), 1);

function along(knots, place) {
  const k = clamp(Math.floor(place * (knots.length - 1)), 0, knots.length - 2);
  return knots[k] + (knots[k + 1] - knots[k]) * (place * (knots.length - 1) - k);
}

function fire(point) {
  const inside = base.inputs.every((s, i) => Math.abs(2 * share(s, point[i]) - 1) <= base.zoom);
  const zoom = base.zoom && inside ? base.zoom : 1;
  const x = base.inputs.map((s, i) => middle(s) + (point[i] - middle(s)) / zoom);
  const all = base.rules.map((rule, number) => {
    const read = (knots) =>
      rule.over === null ? knots[0] : along(knots, share(base.inputs[rule.over], x[rule.over]));
    const trust = rule.trust ? read(rule.trust) : 1;
    const strength = rule.weight * trust * degree(rule.conditions.flat(), (i) => x[i]);
    const values = base.outputs.map((s, o) => middle(s) + zoom * (read(rule.values[o]) - middle(s)));
    return { rule, number, strength, values };
  });
  const fires = (each) => each.strength > 0 && each.strength >= base.cut;
  const fired = all.filter(fires);
  const idle = all.filter((each) => !fires(each)).map((each) => ({ ...each, strength: 0 }));
  const total = fired.reduce((sum, each) => sum + each.strength, 0);
  const outputs = base.outputs.map((s, o) => {
    const mean = fired.reduce(
      (sum, each) => sum + (each.strength / total) * (each.values[o] - middle(s)), middle(s));
    return clamp(s.discrete ? Math.floor(mean + 0.5) : mean, s.low, s.high);
  });
  const levels = base.scored.map((each) => {
    const scores = each.scores.map((o) => outputs[o]);
    return each.low + scores.indexOf(Math.max(...scores));
  });
  return { x, total, outputs, levels, idle, fired: fired.sort((a, b) => b.strength - a.strength) };
}

// Strings become text nodes, so a name is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const rounded = (s, value) =>
  Number(value.toFixed(clamp(3 - Math.floor(Math.log10(s.high - s.low)), 0, 100)));
const stated = (s, value) => `${s.name} = ${rounded(s, value)} ${s.unit}`.trim();
const full = (s, value) => value > s.low && value < s.high
  ? null : `${s.name} = full ${value > s.low ? "high" : "low"}`;

function sketch(caption, curves) {
  const SVG = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 -1.08 1 1.16");
  svg.setAttribute("preserveAspectRatio", "none");
  for (const [kind, points] of Object.entries(curves)) {
    const line = svg.appendChild(document.createElementNS(SVG, "polyline"));
    line.setAttribute("class", kind);
    line.setAttribute("points", points.map(([across, up]) => `${across},${-up}`).join(" "));
  }
  return element("div", {}, svg, caption);
}

function row({ rule, number, strength, values }, { x, total }) {
  const marker = (i) => [0, 1].map((up) => [share(base.inputs[i], x[i]), up]);
  const part = strength && strength / total;
  const cells = [element("div", {}, element("b", {}, `Rule ${number + 1}`),
    `: ${(100 * part).toFixed(1)}%`, element("progress", { value: part }))];
  base.inputs.forEach((s, i) => {
    const sets = rule.conditions.flat().filter((set) => set.input === i);
    if (!sets.length) return;
    const level = degree(sets, () => x[i]);
    const set = Array.from({ length: 97 }, (_, k) =>
      [k / 96, degree(sets, () => s.low + (k / 96) * (s.high - s.low))]);
    const area = [[0, 0], ...set.map(([across, up]) => [across, Math.min(up, level)]), [1, 0]];
    cells.push(sketch(`${s.name}: ${level.toFixed(2)}`, { area, set, here: marker(i) }));
  });
  base.outputs.forEach((s, o) => {
    const text = `then ${full(s, values[o]) ?? stated(s, values[o])}`;
    if (rule.over === null) return cells.push(element("div", {}, text));
    const knots = rule.values[o];
    const range = { low: Math.min(s.low, ...knots), high: Math.max(s.high, ...knots) };
    const path = knots.map((y, k) => [k / (knots.length - 1), share(range, y)]);
    cells.push(sketch(`${text}, by ${base.inputs[rule.over].name}`, { path, here: marker(rule.over) }));
  });
  return element("div", { className: "rule" }, ...cells);
}

// A comma is a decimal comma. Number() alone would also take "", "0x10" and "Infinity".
function parsed(text) {
  const plain = text.trim().replace(",", ".").replace("\u2212", "-");
  return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain) ? Number(plain) : NaN;
}

// The slider holds the value. The box is text, as a number box reads commas by the locale.
function control(s, i) {
  const name = s.unit ? `${s.name} (${s.unit})` : s.name;
  const start = clamp(rounded(s, base.start[i]), s.low, s.high);
  const slider = element("input",
    { type: "range", min: s.low, max: s.high, step: "any", value: start, ariaLabel: name });
  // A phone's decimal keypad may have no minus sign.
  const box = element("input",
    { type: "text", autocomplete: "off", inputMode: s.low < 0 ? "text" : "decimal" });
  const note = element("small", { role: "status" });
  const show = () => {
    box.value = Number(Number(slider.value).toPrecision(10));
    note.textContent = "";
  };
  slider.addEventListener("input", () => {
    slider.value = rounded(s, Number(slider.value));
    show();
    update();
  });
  box.addEventListener("input", () => {
    const value = parsed(box.value);
    note.textContent = "";
    if (Number.isNaN(value)) return;
    slider.value = clamp(value, s.low, s.high);
    if (value < s.low || value > s.high) {
      const [low, high] = [s.low, s.high].map((end) => Number(end.toPrecision(10)));
      note.textContent = `The range is ${low} to ${high}, so the nearer end is used.`;
    }
    update();
  });
  box.addEventListener("change", () => {
    const why = Number.isNaN(parsed(box.value))
      ? "That is not a number, so the last one is kept." : note.textContent;
    show();
    note.textContent = why;
  });
  document.getElementById("sliders")
    .append(element("div", {}, element("label", {}, name, box), slider, note));
  return { slider, show };
}

// A fold is drawn only while it is open, as it can hold hundreds of rules.
function fold(id, title, rules, firing) {
  const details = document.getElementById(id);
  details.hidden = !rules.length;
  details.firstChild.textContent = `${title} (${rules.length})`;
  details.lastChild.replaceChildren(...(details.open ? rules : []).map((each) => row(each, firing)));
}

function update() {
  const firing = fire(controls.map(({ slider }) => Number(slider.value)));
  document.getElementById("result").textContent = [
    ...base.scored.map((each, k) => `${each.name} = ${firing.levels[k]}`),
    ...base.outputs.map((s, o) => stated(s, firing.outputs[o])),
  ].join(", ");
  document.getElementById("fired")
    .replaceChildren(...firing.fired.slice(0, UNFOLDED).map((each) => row(each, firing)));
  fold("weaker", "Weaker rules that fire", firing.fired.slice(UNFOLDED), firing);
  fold("idle", "Rules that do not fire here", firing.idle, firing);
}

function refresh() {
  controls.forEach(({ show }) => show());
  update();
}

const controls = base.inputs.map(control);
for (const id of ["weaker", "idle"]) document.getElementById(id).addEventListener("toggle", update);
// A browser restores the sliders after this script has run, and sends them no input event.
addEventListener("pageshow", () => setTimeout(refresh));
refresh();
