// What each card of the page shows of a report.

import {
  RATIO_AXIS,
  axisTo,
  bar,
  curveChart,
  memoryAxis,
  shardChart,
  timeChart,
} from "./charts.js";
import { html } from "./dom.js";
import { bytes, count, countOf, duration, milliseconds, percent } from "./format.js";

/** @import { Point, Series } from "./charts.js" */
/** @import { Child } from "./dom.js" */
/** @import { Family, Reason, Report, Step } from "./report.js" */
/** @typedef {(report: Report, width: number) => Child[]} Card */

/** Rates and ratios are over so many steps, which keeps light traffic readable. */
const SMOOTHING_STEPS = 5;
const SAMPLED = "Estimated from a sample; small figures are rough.";
/** A family with fewer in a second is not being read, or is not missing. */
const READS_MIN = 0.05;
const NEEDS_INSIGHT = "This needs insight, which is turned off.";

/** @type {[Reason, string, string][]} */
const REASONS = [
  ["expired", "Expired", "its TTL ran out"],
  ["evicted", "Evicted", "memory was full"],
  ["deleted", "Deleted", "by a command"],
  ["unknown", "Unknown", "likely never stored"],
];

const SAVING = { periodic: "Periodic", "on-stop": "At shutdown", off: "Off" };

const sum = (/** @type {number[]} */ values) => values.reduce((total, value) => total + value, 0);
const note = (/** @type {Child[]} */ ...children) => html("p", "note", ...children);
const empty = (/** @type {string} */ text) => [html("p", "empty", text)];
const latest = (/** @type {Point[]} */ points) => points.at(-1)?.value ?? NaN;
const period = (/** @type {{ ms: number }} */ { ms }) => duration(Math.max(ms / 1000, 1));
const highest = (/** @type {Point[]} */ points) =>
  Math.max(0, ...points.map((it) => it.value || 0));

/**
 * @param {string} value
 * @param {string} unit
 */
function figure(value, unit, tone = "") {
  return html("p", `figure ${tone}`, html("strong", "", value), " ", html("span", "unit", unit));
}

/**
 * An entry of a legend.
 * @param {Series["style"]} style
 * @param {string} text
 */
function key(style, text) {
  return html("span", `key ${style}`, text);
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
function table(headings, rows) {
  const row = (/** @type {string} */ tag, /** @type {Child[]} */ cells) =>
    html("tr", "", ...cells.map((cell) => html(tag, "", cell)));
  const body = html("tbody", "", ...rows.map((cells) => row("td", cells)));
  return html("table", "", html("thead", "", row("th", headings)), body);
}

/**
 * @param {Step[]} history
 * @param {(step: Step, index: number) => number} valueOf
 * @returns {Point[]}
 */
function over(history, valueOf) {
  let ms = sum(history.map((step) => step.ms));
  return history.map((step, index) => ({
    age: (ms -= step.ms) / 1000,
    value: valueOf(step, index),
  }));
}

/**
 * @param {Step[]} history
 * @param {(step: Step) => number} part
 * @param {(step: Step) => number} whole
 */
function smoothed(history, part, whole) {
  return over(history, (_, index) => {
    const steps = history.slice(Math.max(0, index + 1 - SMOOTHING_STEPS), index + 1);
    return sum(steps.map(part)) / sum(steps.map(whole));
  });
}

/**
 * @param {number} events
 * @param {Report} report
 */
function recentRate(events, { recent }) {
  return count((1000 * events) / recent.ms || 0);
}

/** @type {Card} */
function hitRatio({ history }, width) {
  const points = smoothed(
    history,
    (step) => step.hits,
    (step) => step.hits + step.misses,
  );
  const now = latest(points);
  return [
    figure(percent(now, 1), Number.isNaN(now) ? "no reads just now" : "of reads hit"),
    timeChart(width, RATIO_AXIS, "Hit ratio over time", [{ style: "first", points }]),
    note("Each point covers five seconds."),
  ];
}

/** @type {Card} */
function misses(report) {
  const { info, recent } = report;
  if (!info.insight_enabled) return empty(NEEDS_INSIGHT);
  const total = sum(Object.values(recent.misses));
  const rows = REASONS.map(([reason, title, meaning]) => {
    const share = recent.misses[reason] / total;
    const name = html("span", "", `${title} `, html("small", "", meaning));
    return html("li", "", html("p", "", name, html("span", "", percent(share))), bar(share));
  });
  return [
    figure(recentRate(total, report), "misses a second"),
    html("ul", "reasons", ...rows),
    note(`Estimated, over the last ${period(recent)}.`),
  ];
}

/** @type {Card} */
function curve({ info, curve, never_read_ratio: unread }, width) {
  if (!info.insight_enabled) return empty(NEEDS_INSIGHT);
  if (!info.maxmemory) return empty("Without maxmemory, there is no size to compare.");
  const double = curve.points.find(({ factor }) => factor === 2);
  if (!double) return empty("The prediction appears with the next reads.");
  const remarks = [
    `${curve.is_rough ? "A rough prediction" : "Predicted"} for the last ${period(curve)}.`,
    curve.may_rise ? "The larger sizes may yet do better." : "",
    unread === null ? "" : `${percent(unread)} of evicted keys were never read.`,
  ];
  return [
    figure(percent(double.hit_ratio), "with twice the memory"),
    curveChart(width, curve.points, info.maxmemory),
    note(remarks.join(" ")),
  ];
}

/** @type {Card} */
function throughput({ history }, width) {
  const seconds = (/** @type {Step} */ step) => step.ms / 1000;
  const commands = smoothed(history, (step) => step.commands, seconds);
  const reads = smoothed(history, (step) => step.hits + step.misses, seconds);
  const axis = axisTo(highest([...commands, ...reads]), (rate) => `${count(rate)}/s`);
  return [
    figure(count(latest(commands) || 0), "commands a second"),
    timeChart(width, axis, "Commands and keys read each second, over time", [
      { style: "second", points: reads },
      { style: "first", points: commands },
    ]),
    note(key("first", "Commands"), key("second", "Keys read")),
  ];
}

/** @type {Card} */
function memory(report, width) {
  const { used_memory: used, used_memory_rss: resident, maxmemory } = report.info;
  const points = over(report.history, (step) => step.memory);
  const limit = over(report.history, (step) => step.limit || NaN);
  const axis = memoryAxis(highest(points), Math.max(highest(limit), maxmemory));
  const share = maxmemory ? `${percent(used / maxmemory)} of ${bytes(maxmemory)}` : "with no limit";
  const evictions = recentRate(report.recent.evictions, report);
  return [
    figure(bytes(used), share),
    timeChart(width, axis, "Memory used over time", [
      { style: "first", points },
      { style: "guide", points: limit },
    ]),
    note(
      highest(limit) ? key("guide", "Limit") : "",
      `${evictions} evictions/s · ${bytes(resident)} resident`,
    ),
  ];
}

/** @param {string[][]} facts Each a term and its value. */
function factList(facts) {
  const rows = facts.map(([term, value]) =>
    html("div", "", html("dt", "", term), html("dd", "", value)),
  );
  return html("dl", "", ...rows);
}

/** @type {Card} */
function compression({ info, shard_keys: keys }) {
  const seconds = info.compression_cpu_seconds + info.expansion_cpu_seconds;
  const share = percent(seconds / Math.max(info.uptime_in_seconds, 1), 1);
  return [
    info.compressed_keys
      ? figure(`${info.compression_ratio.toFixed(1)}x`, "smaller where compressed")
      : figure("–", "no value is compressed"),
    factList([
      ["Memory saved", bytes(info.compression_saved_bytes)],
      ["Keys compressed", `${count(info.compressed_keys)} of ${count(sum(keys))}`],
      ["Dictionaries", count(info.compression_dictionaries)],
      ["CPU since the start", `${milliseconds(seconds * 1000)}, ${share} of a core`],
    ]),
  ];
}

/** @type {Card} */
function expiry(report, width) {
  const [median, slowest] = [0, 1].map((at) =>
    over(report.history, (it) => it.lag_ms?.[at] ?? NaN),
  );
  const now = slowest.slice(-SMOOTHING_STEPS).findLast(({ value }) => !Number.isNaN(value));
  const axis = axisTo(Math.max(highest(slowest), 100), milliseconds);
  const expirations = recentRate(report.recent.expirations, report);
  return [
    now
      ? figure(milliseconds(now.value), "p99, deadline to removal")
      : figure("–", "no key expired just now"),
    timeChart(width, axis, "Time from a key's deadline to its removal, over time", [
      { style: "second", points: median },
      { style: "first", points: slowest },
    ]),
    note(key("first", "p99"), key("second", "Median"), `${expirations} keys expire/s`),
  ];
}

/** @type {Card} */
function shards({ shard_keys: keys }, width) {
  const total = sum(keys);
  const excess = percent((Math.max(...keys) * keys.length) / total - 1, 1);
  return [
    figure(count(total), `${total === 1 ? "key" : "keys"} in ${countOf(keys.length, "shard")}`),
    shardChart(width, keys),
    note(total ? `The fullest shard has ${excess} more keys than the mean.` : "No keys yet."),
  ];
}

/** @param {Report} report */
function snapshotState({ info, loaded_ratio: loaded }) {
  if (loaded !== null) return [figure("Loading", `${percent(loaded)} of the file`), bar(loaded)];
  if (info.rdb_bgsave_in_progress) {
    const done = info.current_save_keys_processed / Math.max(info.current_save_keys_total, 1);
    return [figure("Saving", `${percent(done)} of the keys`), bar(done)];
  }
  if (info.rdb_last_save_failed) return [figure("Failed", "the log says why", "problem")];
  return [figure("Idle", "nothing is being saved or loaded")];
}

/** @type {Card} */
function snapshots(report) {
  const { info } = report;
  const facts = [
    ["Automatic saves", SAVING[report.saving]],
    [
      "Last save",
      info.rdb_saves ? `${duration(info.rdb_last_save_age_sec)} ago` : "None in this run",
    ],
    ["Unsaved changes", count(info.rdb_changes_since_last_save)],
  ];
  return [...snapshotState(report), factList(facts)];
}

/** @param {Report} report */
function role({ replication: { primary, replicas } }) {
  if (!primary) return figure("Primary", `of ${countOf(replicas.length, "replica")}`);
  return primary.is_up
    ? figure("Replica", `of ${primary.address}`)
    : figure("Link down", `to the primary ${primary.address}`, "problem");
}

/** @type {Card} */
function replication(report) {
  const rows = report.replication.replicas.map((it) => [
    html("span", "name", it.address),
    it.behind_bytes === null ? "Copying" : bytes(it.behind_bytes),
    `${duration(it.silent_seconds)} ago`,
  ]);
  if (rows.length === 0) return report.replication.primary ? [role(report)] : [];
  return [role(report), table(["Replica", "Behind by", "Last heard"], rows)];
}

/** @type {Card} */
function cluster({ cluster: nodes }) {
  if (!nodes) return [];
  const linked = nodes.filter((it) => it.slots !== null).length;
  const rows = nodes.map((it) => [
    html("span", "name", it.is_this ? `${it.address} (this)` : it.address),
    `${it.is_primary ? "Primary" : "Replica"}${it.has_another_list ? ", another list" : ""}`,
    it.slots === null ? "No link" : `${it.slots}`,
  ]);
  const caption = `of ${countOf(nodes.length, "node")} up`;
  return [
    linked === nodes.length ? figure(`${linked}`, caption) : figure(`${linked}`, caption, "problem"),
    table(["Node", "Role", "Slots served"], rows),
  ];
}

/** @type {Card} */
function hotKeys({ names, history }) {
  if ("withheld_by" in names) return [];
  const rows = names.hot_keys.map((it) => [
    html("span", "name", it.name),
    `${it.db}`,
    count(it.per_second),
  ]);
  if (rows.length > 0) return [table(["Key", "DB", "Accesses/s"], rows), note(SAMPLED)];
  const isIdle = history.slice(-SMOOTHING_STEPS).every((step) => step.commands === 0);
  return empty(isIdle ? "No key is in use." : "No key stands out.");
}

/** @param {Family} family */
function whyItMisses({ misses }) {
  const total = sum(Object.values(misses));
  const shares = Object.entries(misses)
    .filter(([, rate]) => rate >= total / 20)
    .sort(([, one], [, other]) => other - one)
    .map(([reason, rate]) => `${percent(rate / total)}\u00a0${reason}`);
  if (total < READS_MIN) return "";
  return html("small", "", `${count(total)} misses/s: ${shares.join(", ")}`);
}

/** @type {Card} */
function prefixes({ info, names, shard_keys: keys }) {
  if ("withheld_by" in names) return [];
  const rows = names.prefixes.map((it) => {
    const name = it.name ? html("span", "name", it.name) : html("small", "", "no prefix");
    const reads = it.hits + sum(Object.values(it.misses));
    const hitRatio = percent(reads < READS_MIN ? NaN : it.hits / reads);
    const family = html("div", "family", name, whyItMisses(it));
    return [family, count(it.keys), bytes(it.bytes), hitRatio];
  });
  if (rows.length === 0) return empty(sum(keys) ? "No prefix stands out." : "No keys yet.");
  const size = info.compressed_keys ? "Uncompressed" : "Memory";
  return [
    table(["Named like", "Keys", size, "Hit ratio"], rows),
    note(`Reads are those of about the last 20 s. ${SAMPLED}`),
  ];
}

/** By the id of their section. One that gives nothing is hidden. */
export const CARDS = {
  cluster,
  replication,
  "hit-ratio": hitRatio,
  misses,
  curve,
  throughput,
  memory,
  compression,
  expiry,
  shards,
  snapshots,
  "hot-keys": hotKeys,
  prefixes,
};
