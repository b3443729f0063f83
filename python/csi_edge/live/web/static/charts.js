// Drawing on the page's canvases.

import { timeTicks } from "./text.js";

const FALL = [31, 102, 208], RISE = [224, 96, 24];
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function blank(id, background = "page") {
  const canvas = document.getElementById(id), scale = devicePixelRatio;
  const width = canvas.clientWidth, height = canvas.clientHeight;
  Object.assign(canvas, { width: width * scale, height: height * scale });
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.fillStyle = colour(background);
  pen.fillRect(0, 0, width, height);
  pen.font = "12px system-ui, sans-serif";
  return { pen, width, height };
}

function stroke(pen, points, name, { dashes = [], lineWidth = 1.5 } = {}) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  Object.assign(pen, { strokeStyle: colour(name), lineWidth, lineJoin: "round" });
  pen.setLineDash(dashes);
  pen.stroke();
}

function text(pen, words, x, y, textAlign = "left", name = "soft") {
  Object.assign(pen, { fillStyle: colour(name), textAlign });
  pen.fillText(words, x, y);
}

// Round values from `low` to `high`, at most about `count` of them.
function steps(low, high, count) {
  const rough = (high - low) / count, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough), found = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) found.push(Number((n * step).toPrecision(8)));
  return found;
}

// The heat map fills the canvas from `left` to `right`, which are shares of its width.
export function drawHeat(id, heat, receivers = [], left = 0, right = 1) {
  const { pen, width, height } = blank(id);
  if (!heat) return;
  const [count, bands, ticks] = heat.shape, values = atob(heat.data);
  const image = new ImageData(ticks, count * bands), tile = new OffscreenCanvas(ticks, count * bands);
  for (let n = 0; n < values.length; n++) {
    const change = values.charCodeAt(n) - 128;
    image.data.set(change < 0 ? FALL : RISE, 4 * n);
    image.data[4 * n + 3] = 2 * Math.abs(change);
  }
  tile.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(tile, left * width, 0, (right - left) * width, height);
  receivers.forEach((name, place) => {
    const top = place * height / count;
    pen.fillStyle = colour("card");
    pen.fillRect(0, top - 3, width, 3);
    pen.fillRect(4, top + 4, pen.measureText(name).width + 10, 18);
    text(pen, name, 9, top + 17, "left", "ink");
  });
}

// Both coordinates of the points are from 0 to 1.
const fitted = ({ width, height }, points) =>
  points.map(([x, y]) => [x * width, height - 4 - Math.max(y, 0) * (height - 8)]);

export function drawLevels(view, motions) {
  const canvas = blank("levels"), { pen, width, height } = canvas;
  if (!view) return;
  const x = (time) => Math.max(0, width * (time - view.start) / (view.end - view.start));
  const faulty = new Set(motions.filter((each) => each.type === "deviation").map((each) => each.start));
  for (const each of motions.filter(({ end }) => end > view.start && end <= view.end)) {
    if (each.type === "event" && faulty.has(each.start)) continue;
    const name = each.type === "event" ? "good" : "warn";
    Object.assign(pen, { fillStyle: colour(name), globalAlpha: 0.15 });
    pen.fillRect(x(each.start), 0, x(each.end) - x(each.start) - 1, height);
    pen.globalAlpha = 1;
    text(pen, each.label ?? "unknown", x(each.start) + 5, 14, "left", name);
  }
  if (view.threshold) stroke(pen, fitted(canvas, [[0, view.threshold], [1, view.threshold]]), "soft", { dashes: [3, 4] });
  stroke(pen, fitted(canvas, view.levels), "accent");
}

export function drawGate(view) {
  const canvas = blank("gate"), weights = view?.gate ?? [];
  const points = weights.map((weight, n) => [view.gate_start + view.gate_span * (n + 0.5) / weights.length, weight]);
  stroke(canvas.pen, fitted(canvas, points), "accent");
}

// Points are [time, seconds, has a deviation]. Behind them lie the stops and losses among `layers`.
export function drawTrend(points, [from, to], layers) {
  const { pen, width, height } = blank("trend", "card");
  if (!points.length) return text(pen, "No cycles yet", width / 2, height / 2, "center");
  const sorted = points.map((point) => point[1]).sort((a, b) => a - b), median = sorted[sorted.length >> 1];
  // A break would flatten all else, so it is drawn as a triangle at the top.
  const most = sorted.findLast((value) => value <= 3 * median), margin = Math.max(0.12 * (most - sorted[0]), 0.03 * median);
  const low = Math.max(0, sorted[0] - margin), high = most + margin, left = 48, right = width - 8, bottom = height - 20;
  const x = (time) => left + (right - left) * (time - from) / (to - from);
  const y = (value) => bottom - (bottom - 8) * (Math.min(value, high) - low) / (high - low);
  pen.globalAlpha = 0.25;
  for (const [kind, spans] of layers.filter(([name]) => name === "stop" || name === "no_signal")) {
    pen.fillStyle = colour(kind);
    for (const [start, end] of spans) pen.fillRect(x(start), 4, x(end) - x(start), bottom - 4);
  }
  pen.globalAlpha = 1;
  for (const [time, caption] of timeTicks(from, to, width / 80)) text(pen, caption, Math.min(x(time), width - 20), height - 4, "center");
  for (const value of steps(low, high, 5)) {
    stroke(pen, [[left, y(value)], [right, y(value)]], "line", { lineWidth: 1 });
    text(pen, `${value} s`, left - 6, y(value) + 4, "right");
  }
  stroke(pen, [[left, y(median)], [right, y(median)]], "soft", { dashes: [3, 4], lineWidth: 1 });
  const radius = points.length > width / 4 ? 1.4 : 2.8;
  for (const [time, value, deviates] of points) {
    pen.beginPath();
    if (value > high) for (const [dx, dy] of [[-4, 4], [4, 4], [0, -4]]) pen.lineTo(x(time) + dx, y(value) + dy);
    else if (deviates) pen.rect(x(time) - radius - 1, y(value) - radius - 1, 2 * radius + 2, 2 * radius + 2);
    else pen.arc(x(time), y(value), radius, 0, 2 * Math.PI);
    pen.fillStyle = colour(deviates ? "warn" : value > high ? "soft" : "accent");
    pen.fill();
  }
}

// Both pictures share one time axis, on which the motions start together.
export function drawComparison({ own, usual }) {
  const both = [usual, own].filter(Boolean);
  const from = Math.min(...both.map((each) => each.from)), to = Math.max(...both.map((each) => each.to));
  const share = (seconds) => (seconds - from) / (to - from);
  for (const [id, each] of [["own", own], ["usual", usual]]) {
    drawHeat(id, each?.heat, each?.receivers, share(each?.from), share(each?.to));
  }
  const { pen, width, height } = blank("distance", "card"), bottom = height - 20;
  const most = Math.max(1e-6, ...both.flatMap((each) => each.distance));
  for (const seconds of steps(from, to - (to - from) / 12, width / 70)) {
    stroke(pen, [[share(seconds) * width, 0], [share(seconds) * width, bottom]], "line", { lineWidth: 1 });
    text(pen, `${seconds} s`, share(seconds) * width, height - 4);
  }
  for (const each of both) {
    const time = (n) => each.from + (each.to - each.from) * n / (each.distance.length - 1);
    const points = each.distance.map((value, n) => [share(time(n)) * width, bottom - (bottom - 4) * value / most]);
    stroke(pen, points, each === own ? "warn" : "accent");
  }
}
