// Asks csi-live for the present a few times a second, and for the history when that has changed.

import { drawComparison, drawGate, drawHeat, drawLevels, drawTrend } from "./charts.js";
import { axisOf, layersOf, showShift } from "./shift.js";
import { byId, clock, count, date, element, figure, fill, lasting, minute, percent, row, useZone, write } from "./text.js";

const REFRESH_MS = 150, RETRY_MS = 1000, PATIENCE_MS = 3000, HISTORY_MS = 1000, OLD_HISTORY_MS = 5000;
const TREND_DAYS = { week: 7, month: 31 };

let state = null, stored = null, comparison = null, storedKey = "", storedAt = 0;

// The chosen shift is in the address, so that it can be sent to someone. Empty is the present one.
const chosen = () => new URLSearchParams(location.hash.slice(1)).get("at") ?? "";
const choose = (at) => { location.hash = at ? new URLSearchParams({ at }) : ""; };

const ask = (path, query = {}) => fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
  .then((response) => response.json()).catch(() => null);

const when = (time) => (stored && date(time) !== date(stored.shift.until - 0.01) ? `${date(time)} ${minute(time)}` : clock(time));

function cellState() {
  const { state: name, since, planned } = state?.state ?? {}, from = since ? ` since ${when(since)}` : "";
  if (name === "running") return [`Running${from}`, "good"];
  if (name === "stopped") return planned ? [`Stopped${from}`, "bad"] : ["Not due to work", "soft"];
  return [name === "no_signal" ? `No signal${from}` : "", "warn"];
}

function headline() {
  if (!state) return ["–", "csi-live does not answer", "soft"];
  if (state.loss) return ["No signal", "", "bad"];
  const now = state.prediction;
  if (!now) return ["–", "waiting for packets", "soft"];
  if (now.likely != null) return [now.likely, now.progress == null ? "under way" : `under way, ${percent(now.progress)} through`, ""];
  if (now.state === "moving") return ["Moving", "not recognised yet", "soft"];
  if (now.label === "unknown" && now.state === "rest") return ["At rest", "nothing moves", "soft"];
  if (now.label === "unknown") return ["Unknown", "it gets no label", "warn"];
  return [now.label, `${now.state === "done" ? "just ended, " : ""}${percent(now.confidence)} sure`, ""];
}

function showNow() {
  const [label, detail, tone] = headline(), progress = state?.prediction?.progress;
  write("label", label, `${tone} ${label.length > 13 ? "long" : ""}`);
  byId("label").title = label;
  write("detail", detail);
  write("state", ...cellState());
  byId("progress").value = progress ?? 0;
  byId("progress").style.visibility = progress == null ? "hidden" : "";
}

function notices() {
  if (!state) return [["bad", "Not connected", "csi-live does not answer. The figures below are old."]];
  const { alarm, loss, degraded, drift, status } = state, found = [];
  if (alarm?.active) {
    const since = alarm.last_event ? ` The last ended at ${when(alarm.last_event)}.` : "";
    found.push(["bad", "No cycle", `None has come for over ${lasting(alarm.limit_s)}.${since}`]);
  }
  if (loss) found.push(["bad", "No signal", [loss.receivers.join(", "), loss.reason].filter(Boolean).join(": ")]);
  else if (degraded?.receivers.length) found.push(["warn", "Degraded", `Going on without ${degraded.receivers.join(", ")}.`]);
  for (const [name, problem] of Object.entries(status.problems)) found.push(["bad", name === "model" ? "Model file" : `Output to ${name}`, problem]);
  for (const difference of drift?.differences ?? []) found.push(["warn", "Unlike training", difference]);
  if (state.is_clock_unset) {
    found.push(["warn", "Clock not synchronised", `No time server has set this computer's clock, which says ${date(status.time)} ${minute(status.time)}. Cycles may be filed under the wrong hour or day.`]);
  }
  return found;
}

function linkState() {
  if (!state) return ["not connected", "bad"];
  if (!state.status.signal) return ["no signal", "bad"];
  if (state.degraded?.receivers.length) return ["degraded", "warn"];
  if (Object.keys(state.status.problems).length) return [state.status.problems.model ? "old model" : "an output fails", "warn"];
  return state.drift?.differences.length ? ["unlike training", "warn"] : ["receiving", "good"];
}

function showLinks({ receivers, packets, dropped }) {
  fill("links", receivers.map((each) => (each.alive === false
    ? row("bad", each.receiver, "silent", "–")
    : row("", each.receiver, figure(each.rate_hz, 1, ""), figure(each.rssi_dbm, 0, " dBm")))));
  const told = ({ transmitter, channel }) => [transmitter, channel && `channel ${channel}`].filter(Boolean).join(" on ");
  const clocks = receivers.filter((each) => Math.abs(each.clock_offset_s) >= 0.01)
    .map((each) => `${each.receiver}'s clock is corrected by ${figure(each.clock_offset_s, 2, " s")}`);
  write("source", [...new Set(receivers.map(told).filter(Boolean)), ...clocks].join("; "));
  const drops = Object.entries(dropped).map(([reason, number]) => `${count(number)} ${reason}`);
  write("dropped", `${count(packets)} packets; dropped: ${drops.join(", ") || "none"}`);
}

function showSignal(view) {
  drawHeat("heat", view?.heat, view?.receivers);
  drawLevels(view, state?.motions);
  if (view?.gate) byId("gating").hidden = false;
  drawGate(view);
  write("level", view?.levels.length ? Math.max(0, view.levels.at(-1)[1]).toFixed(2) : "");
  write("span", view ? `${(view.end - view.start).toFixed(0)} s ago` : "");
}

function showMotions() {
  const known = new Map((stored?.labels ?? []).map((each) => [each.label, each]));
  const shares = new Map(Object.entries(state.prediction?.probabilities ?? {}));
  fill("classes", [...new Set([...(state.model?.labels ?? []), ...known.keys()])].map((label) => {
    const { duration, events = 0, total = 0 } = known.get(label) ?? {};
    const made = row("", label, figure(duration?.median, 1, " s"), ...(stored ? [count(events), count(total)] : ["–", "–"]));
    if (shares.has(label)) made.firstChild.style.setProperty("--share", percent(shares.get(label)));
    return made;
  }));
}

function showPresent() {
  document.body.classList.toggle("offline", !state);
  write("link", ...linkState());
  const told = notices();
  document.title = told.length ? `${told[0][1]} · csi-live` : "csi-live";
  fill("notices", told.map(([tone, title, words]) => element("div", `notice ${tone}`, element("b", "", title), " ", element("span", "", words))));
  if (state) document.body.classList.toggle("no-model", !state.model);
  showNow();
  showSignal(state?.view);
  showLinks(state?.status ?? { receivers: [], packets: 0, dropped: {} });
  if (!state) return;
  const { model } = state;
  write("model", model
    ? [model.name, model.kind, model.simulated && "from simulated data"].filter(Boolean).join(" · ")
    : "no model: place the antennas so that the level is near 0 at rest, and high all through a motion");
  showMotions();
  fill("series", [new Option("Cycle time", ""), ...(model?.labels ?? []).map((label) => new Option(`Duration of ${label}`, label))]);
}

function describe({ table, label, kind, description, reason, start, end }) {
  if (table === "deviations") return [`${label}: ${description || kind.replace("_", " ")}`, "warn"];
  if (table === "unknowns") return [`Unknown motion of ${figure(end - start, 1, " s")}: ${reason}`, ""];
  return [`No signal${end === null ? "" : ` for ${lasting(end - start)}`}: ${reason}`, "bad"];
}

function findingItem(finding, isEarlier) {
  const [words, tone] = describe(finding);
  const item = element("li", isEarlier ? "live" : "", element("time", "", when(finding.start)), element("span", tone, words));
  if (finding.has_picture) item.append(Object.assign(element("button", "", "Signal"), { onclick: () => compare(finding) }));
  return item;
}

function showTrend() {
  if (!stored) return drawTrend([], [0, 1], []);
  const { trend, shift } = stored, days = TREND_DAYS[byId("period").value];
  drawTrend(trend, days ? [shift.until - 86400 * days, shift.until] : axisOf(shift), days ? [] : layersOf(shift));
}

function showHistory() {
  if (stored) useZone(stored.shift.time_zone);
  // A network finds no deviations, so "0 deviations" would be false comfort.
  const judges = state?.model?.has_programs || stored?.findings.some((each) => each.table === "deviations");
  showShift(stored, { judges, isKept: state?.history.is_kept !== false, isChosen: Boolean(chosen()) });
  showTrend();
  if (!stored) {
    for (const id of ["events", "findings"]) fill(id, []);
    return;
  }
  const { events } = stored;
  write("faults-title", judges ? "Deviations" : "Unknown motions and signal losses");
  byId("all").parentElement.hidden = !judges;
  const faulty = new Set(stored.findings.filter((each) => each.table === "deviations").map((each) => each.start));
  fill("events", events.map((each) =>
    row(faulty.has(each.start) ? "warn" : "", each.label, when(each.start), figure(each.end - each.start, 1, " s"), percent(each.confidence))));
  const findings = stored.findings.filter((each) => !judges || byId("all").checked || each.table === "deviations");
  const items = findings.map((each) => findingItem(each, each.start < stored.shift.since));
  const deviations = Object.values(stored.cell.deviations).reduce((a, b) => a + b, 0);
  const isCut = deviations > stored.findings.filter((each) => each.table === "deviations").length;
  if (isCut) items.push(element("li", "soft", `These are the latest of ${count(deviations)} deviations.`));
  fill("findings", items.length ? items : [element("li", "soft", "None")]);
}

async function compare(finding) {
  comparison = await ask("picture", { start: finding.start });
  const { own, usual, usual_label: label, clip } = comparison ?? {};
  write("finding", `${when(finding.start)} · ${describe(finding)[0]}`);
  write("own-title", own ? `This one, ${figure(own.duration, 1, " s")}` : "Its signal is no longer kept");
  write("usual-title", usual ? `A usual ${label}, ${figure(usual.duration, 1, " s")}` : "No good cycle has been seen yet");
  write("clip", clip ? `Saved as ${clip}` : "");
  byId("comparison").classList.toggle("empty", !own);
  byId("comparison").showModal();
  if (own) drawComparison(comparison);
}

async function refreshHistory() {
  const query = { label: byId("series").value, span: byId("period").value, at: chosen() };
  const key = JSON.stringify([query, state.history.commits, state.state]), age = performance.now() - storedAt;
  if (storedKey && age < (key === storedKey && stored ? OLD_HISTORY_MS : HISTORY_MS)) return;
  [storedKey, storedAt] = [key, performance.now()];
  stored = await ask("history", query);
  showHistory();
}

async function refresh() {
  try {
    state = await ask("state");
    showPresent();
    if (state?.model) await refreshHistory();
  } finally {
    setTimeout(refresh, state && !document.hidden ? REFRESH_MS : RETRY_MS);
  }
}

byId("series").onchange = byId("period").onchange = onhashchange = () => { storedKey = ""; };
byId("earlier").onclick = () => choose(stored.shift.earlier);
byId("later").onclick = () => choose(stored.shift.later);
byId("present").onclick = () => choose("");
byId("date").onchange = () => choose(byId("date").value);
byId("print").onclick = () => print();
matchMedia("print").onchange = showHistory; // the paper has another width, and no dark colours
byId("all").onchange = showHistory;
addEventListener("resize", () => {
  showHistory();
  if (comparison && byId("comparison").open) drawComparison(comparison);
});
refresh();
