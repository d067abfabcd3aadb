// Charts of rate and depth, from what this tab has seen. Longer history is Prometheus's job.
import { div, patch, span, svg } from "./dom.js";
import { compact, count } from "./format.js";
import { card } from "./widgets.js";

/**
 * @import { Counts, Totals } from "./types.js"
 * @typedef {{at: number, counts: Counts, totals: Totals}} Sample
 * @typedef {{name: string, tone: string, points: [at: number, value: number][]}} Line
 */

const second = 1000;
const longestWindow = 300 * second;
const longestGap = 15 * second;

/** The samples of the entity that was watched last, so that its charts outlive a change of tab. */
let history = { subject: "", samples: /** @type {Sample[]} */ ([]) };

/** The least of 1, 2 and 5 times a power of ten that reaches the value, doubled so that the middle is round too. @param {number} value */
function ceiling(value) {
  const half = Math.max(value / 2, 1);
  const unit = 10 ** Math.floor(Math.log10(half));
  return 2 * unit * ([1, 2, 5].find((step) => step * unit >= half) ?? 10);
}

/** @param {Line[]} lines @param {number} now @param {number} window */
function plot(lines, now, window) {
  const top = ceiling(Math.max(0, ...lines.flatMap((line) => line.points.map(([, value]) => value))));
  const shapes = lines.toReversed().flatMap(({ tone, points }) => {
    const placed = points.map(([at, value]) => [100 - (100 * (now - at)) / window, 100 - (100 * value) / top]);
    const isMain = tone === lines[0].tone;
    if (placed.length < 2 || (!isMain && points.every(([, value]) => value === 0))) return [];
    const path = `M${placed.join("L")}`;
    return [isMain && svg("path", { class: `area ${tone}`, d: `${path}V100H${placed[0][0]}Z` }), svg("path", { class: `line ${tone}`, d: path })];
  });
  return [
    div("legend", lines.map(({ name, tone, points }) =>
      span("", span(`swatch ${tone}`), name, span("reading", count(Math.round(points.at(-1)?.[1] ?? 0)))))),
    div("axis y", [top, top / 2, 0].map((value) => span("", compact(value)))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), shapes),
    div("axis x", span("", window < 60 * second ? `${window / second} s ago` : `${window / (60 * second)} min ago`), span("", "now")),
  ];
}

/** @param {string} subject An entity's path, or "" for the namespace. */
export function charts(subject) {
  const rates = div("chart");
  const depths = div("chart");
  return {
    element: div("columns", card("Messages a second", rates), card("Depth", depths)),
    /** @param {{counts: Counts, totals: Totals}} figures */
    add({ counts, totals }) {
      const now = Date.now();
      const continues = history.subject === subject && now - (history.samples.at(-1)?.at ?? 0) < longestGap;
      // Two samples close together would give a wild rate.
      const kept = continues ? history.samples.filter(({ at }) => now - at <= longestWindow && now - at > second / 2) : [];
      const samples = [...kept, { at: now, counts, totals }];
      history = { subject, samples };
      const window = [30, 60, 120].map((length) => length * second).find((length) => length >= now - samples[0].at) ?? longestWindow;
      /** @type {(name: string, tone: string, total: keyof Totals) => Line} */
      const rate = (name, tone, total) => ({
        name, tone, points: samples.slice(1).map((sample, i) =>
          [sample.at, (Math.max(0, sample.totals[total] - samples[i].totals[total]) * second) / (sample.at - samples[i].at)]),
      });
      /** @type {(name: string, tone: string, state: keyof Counts) => Line} */
      const depth = (name, tone, state) => ({ name, tone, points: samples.map((sample) => [sample.at, sample.counts[state]]) });
      patch(rates, plot([rate("Enqueued", "first", "enqueued"), rate("Completed", "second", "completed"), rate("Dead-lettered", "bad", "deadLettered")], now, window));
      patch(depths, plot([depth("Active", "first", "active"), depth("Scheduled", "second", "scheduled"), depth("Dead letters", "bad", "deadLettered")], now, window));
    },
  };
}
