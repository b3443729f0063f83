// The shift's report: its figures, the bar of its states, and its stops.

import { byId, clock, count, day, element, figure, fill, lasting, minute, percent, row, timeTicks, write } from "./text.js";

const LEAST_AXIS_S = 600, TICK_PX = 70, HALF_CAPTION_PX = 20;
const NAMES = { running: "Running", stop: "Stopped", stopped: "Standing, not due to work", no_signal: "No signal", not_watched: "Not watched" };

// A shift is drawn whole. A day without shifts is drawn as far as it has come.
export const axisOf = ({ has_calendar, since, until, ends }) =>
  [since, has_calendar ? ends : Math.min(ends, Math.max(until, since + LEAST_AXIS_S))];

// Later ones lie on top of earlier ones.
export const layersOf = ({ since, until, spans, stops }) =>
  Object.entries({ not_watched: [[since, until]], running: spans.running, stopped: spans.stopped, no_signal: spans.no_signal, stop: stops });

function tile(name, value, note, tone = "") {
  return element("div", "", element("dt", "", name), element("dd", `figure ${tone}`, value), element("dd", "soft", note));
}

function tiles(cell, judges) {
  const faulty = cell.parts - cell.good_parts, unknown = `${count(cell.unknowns)} unknown motion${cell.unknowns === 1 ? "" : "s"}`;
  return [
    tile("Parts", count(cell.parts), unknown),
    tile("Good parts", count(cell.good_parts), judges ? `${count(faulty)} with a deviation` : "this model judges none"),
    tile("Cycle time", figure(cell.part_cycle?.median, 1, " s"), cell.part_cycle ? `median; best ${figure(cell.part_cycle.min, 1, " s")}` : "median"),
    tile("Stops", count(cell.stop_count), `${lasting(cell.downtime_s)} in all`),
    tile("Availability", percent(cell.availability), "of watched working time"),
    ...(judges ? [tile("Performance", percent(cell.performance), `OEE ${percent(cell.oee)}`)] : []),
  ];
}

function showBar(shift) {
  const [from, to] = axisOf(shift), share = (seconds) => `${(100 * seconds / (to - from)).toFixed(3)}%`;
  function placed(made, start, end) {
    made.style.left = share(Math.max(start, from) - from);
    if (end) made.style.width = share(Math.min(end, to) - Math.max(start, from));
    return made;
  }
  const piece = (kind, [start, end]) => Object.assign(placed(element("i", kind), start, end), {
    title: kind === "not_watched" ? NAMES[kind] : `${NAMES[kind]}, ${clock(start)} to ${clock(end)}`,
  });
  fill("bar", layersOf(shift).flatMap(([kind, spans]) => spans.map((span) => piece(kind, span))));
  fill("plan", shift.has_calendar ? shift.planned.map(([start, end]) => placed(element("i", "planned"), start, end)) : []);
  fill("hours", timeTicks(from, to, byId("bar").clientWidth / TICK_PX).map(([time, caption]) => {
    const margin = (to - from) * HALF_CAPTION_PX / byId("bar").clientWidth;
    return placed(element("span", time < from + margin ? "first" : time > to - margin ? "last" : "", caption), time);
  }));
}

function legend(cell, hasCalendar) {
  const seconds = {
    running: cell.running_s, stop: cell.downtime_s, stopped: cell.stopped_s - cell.downtime_s,
    no_signal: cell.lost_s, not_watched: cell.not_watched_s,
  };
  const kinds = Object.keys(NAMES).filter((kind) => kind !== "stopped" || seconds.stopped >= 1);
  const items = kinds.map((kind) => element("li", "", element("i", kind), `${NAMES[kind]} `, element("b", "", lasting(seconds[kind]))));
  return hasCalendar ? [...items, element("li", "", element("i", "planned"), "Working time")] : items;
}

export function showShift(stored, { judges, isKept, isChosen }) {
  byId("shift").classList.toggle("empty", !stored);
  if (!stored) {
    write("day", "The history cannot be read");
    for (const id of ["tiles", "stops"]) fill(id, []);
    return;
  }
  const { shift, cell } = stored, began = Date.parse(shift.start) / 1000;
  const times = shift.has_calendar && `${minute(began)} to ${minute(shift.ends)}`;
  write("day", [shift.shift, day(began), times].filter(Boolean).join(" · "));
  write("extent", [shift.until < shift.ends && `until ${minute(shift.until)}`, !isKept && "kept only until csi-live ends"].filter(Boolean).join(" · "));
  fill("tiles", tiles(cell, judges));
  showBar(shift);
  fill("legend", legend(cell, shift.has_calendar));
  const stops = shift.stops.map(([start, end]) => row("", clock(start), clock(end), lasting(end - start))).reverse();
  fill("stops", stops.length ? stops : [row("soft", "None", "", "")]);

  byId("earlier").disabled = shift.earlier === null;
  byId("later").disabled = shift.later === null;
  byId("present").disabled = !isChosen;
  if (document.activeElement !== byId("date")) byId("date").value = shift.start.slice(0, 10);
  for (const link of document.querySelectorAll("a[data-by]")) {
    link.href = `shift.csv?${new URLSearchParams({ by: link.dataset.by, at: shift.since })}`;
    link.download = `${link.dataset.name}-${shift.start.slice(0, 16).replace(":", "")}.csv`;
  }
}
