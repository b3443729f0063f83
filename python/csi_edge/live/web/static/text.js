// Spelling figures and times, and putting them on the page.

export const byId = (id) => document.getElementById(id);
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const count = (value) => value.toLocaleString();
export const figure = (value, digits, unit) => (value == null ? "–" : value.toFixed(digits) + unit);

export function lasting(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// Times are the cell's own, also in a browser that is set to another time zone.
let zone = null, formats;
export function useZone(name) {
  if (formats && name === zone) return;
  zone = name;
  const timeZone = name ?? undefined, make = (locale, options) => new Intl.DateTimeFormat(locale, { timeZone, ...options });
  try {
    formats = {
      clock: make("en-GB", { timeStyle: "medium" }),
      date: make([], { month: "short", day: "numeric" }),
      day: make([], { weekday: "short", year: "numeric", month: "short", day: "numeric" }),
    };
  } catch {
    useZone(null); // the browser does not know that zone
  }
}
useZone(null);
export const clock = (time) => formats.clock.format(1000 * time);
export const minute = (time) => clock(time).slice(0, 5);
export const date = (time) => formats.date.format(1000 * time);
export const day = (time) => formats.day.format(1000 * time);

// Round times of day, at most about `most` of them, each with its caption.
export function timeTicks(from, to, most) {
  const step = [1, 2, 5, 15, 30, 60, 120, 180, 360, 720].find((minutes) => (to - from) / (60 * minutes) <= most) ?? 1440;
  const stride = 60 * (step < 15 ? step : 15), found = [];
  for (let time = Math.ceil(from / stride) * stride; time <= to; time += stride) {
    const [hours, minutes] = clock(time).split(":").map(Number);
    if ((60 * hours + minutes) % step === 0) found.push([time, hours || minutes || to - from < 90000 ? minute(time) : date(time)]);
  }
  return step < 1440 ? found : found.filter((_, n) => n % Math.ceil(found.length / most) === 0);
}

// Labels and names come from users and the network, so they only ever become text nodes.
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function row(className, name, ...cells) {
  const first = Object.assign(element("td", "", name), { title: name });
  return element("tr", className, first, ...cells.map((cell) => element("td", "", cell)));
}

export function write(id, textContent, className = byId(id).className) {
  if (byId(id).textContent !== textContent) byId(id).textContent = textContent;
  byId(id).className = className;
}

// What has not changed stays, and with it the focus, a selection and a screen reader's place.
export function fill(id, children) {
  const old = [...byId(id).children];
  if (old.length !== children.length || children.some((child, n) => !child.isEqualNode(old[n]))) {
    byId(id).replaceChildren(...children);
  }
}
