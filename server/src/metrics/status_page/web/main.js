// Keeps fetching the server's report and showing it, and says when the server is gone or new.

import { CARDS } from "./cards.js";
import { fill, find, html } from "./dom.js";
import { countOf, duration } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Report } from "./report.js" */

const POLL_MS = 2000;
const PATIENCE_MS = 4000;
const CHART_WIDTH_MIN = 200;
const RESTART_NOTICE_SECONDS = 300;

/** By the setting that withholds the names: why, and the command that shows them. */
const NAME_HINTS = {
  "metrics-key-names": ["this port has no password", "CONFIG SET metrics-key-names yes"],
  insight: ["insight is off", "CONFIG SET insight yes"],
  "metrics-hostnames": [
    "the server does not know this host name",
    `CONFIG SET metrics-hostnames ${location.hostname}`,
  ],
};

/** @type {{ report: Report, at: Date } | undefined} */
let last;
/** @type {string | undefined} */
let firstRun;
let isAnswering = false;

/**
 * @param {string} tone
 * @param {string} state
 */
function showState(tone, state, notice = "") {
  find("#state").className = tone;
  fill(find("#state"), state);
  find("#notice").className = `banner ${tone}`;
  find("#notice").hidden = !notice;
  fill(find("#notice"), notice);
  find("main").classList.toggle("stale", tone === "problem");
}

/** @param {Report} report */
function showAnswering({ info, loaded_ratio: loaded }) {
  firstRun ??= info.run_id;
  if (document.querySelector(".paused")) {
    showState("suggestion", "Paused while text is selected");
  } else if (info.run_id !== firstRun && info.uptime_in_seconds < RESTART_NOTICE_SECONDS) {
    showState("suggestion", "Restarted", "The server has restarted, so its figures begin afresh.");
  } else if (loaded !== null) {
    showState("suggestion", "Loading");
  } else {
    showState("good", "Live");
  }
}

function showSilent() {
  isAnswering = false;
  const age = last ? ` The figures below are from ${last.at.toLocaleString()}.` : "";
  showState("problem", "Not answering", `The server is not answering; still trying.${age}`);
}

/**
 * Figures that change must not snatch away text that is being copied.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
function fillUnlessSelected(element, children) {
  const selection = getSelection();
  const isSelected = Boolean(selection?.toString() && selection.containsNode(element, true));
  element.classList.toggle("paused", isSelected);
  if (!isSelected) fill(element, ...children);
}

/** @param {Report} report */
function showHeading({ info, advice, further_advice: further }) {
  const parts = [
    `v${info.ebbcache_version}`,
    `port ${info.tcp_port}`,
    `up ${duration(info.uptime_in_seconds)}`,
    countOf(info.connected_clients, "client"),
    info.maxmemory_policy,
  ];
  fill(find("#server"), parts.map((part) => part.replaceAll(" ", "\u00a0")).join(" · "));
  const banners = [advice, ...further].map((it) => html("p", `banner ${it.tone}`, it.sentence));
  fillUnlessSelected(find("#advice"), banners);
}

/** @param {Report} report */
function showNamesHint({ names }) {
  const hint = find("#names-hint");
  hint.hidden = !("withheld_by" in names);
  if ("withheld_by" in names) {
    const [cause, command] = NAME_HINTS[names.withheld_by];
    const text = `Hot keys and families of keys are hidden, as ${cause}. To show them: `;
    fill(hint, text, html("code", "", command));
  }
}

function draw() {
  if (!last) return;
  find("main").hidden = false;
  showHeading(last.report);
  showNamesHint(last.report);
  for (const [id, card] of Object.entries(CARDS)) {
    const body = find(`#${id} > div`);
    const content = card(last.report, Math.max(body.clientWidth, CHART_WIDTH_MIN));
    find(`#${id}`).hidden = content.length === 0;
    fillUnlessSelected(body, content);
  }
  if (isAnswering) showAnswering(last.report);
}

/** @returns {Promise<Report>} */
async function fetchReport() {
  const response = await fetch("status.json", { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

/** @param {Report} report */
function show(report) {
  last = { report, at: new Date() };
  isAnswering = true;
  draw();
}

/** Browsers give a hidden tab no animation frames, so it costs the server nothing. */
async function poll() {
  try {
    await fetchReport().then(show, showSilent);
  } finally {
    setTimeout(() => requestAnimationFrame(poll), POLL_MS);
  }
}

document.title = `ebbcache at ${location.host}`;
addEventListener("resize", draw);
document.addEventListener("selectionchange", draw);
poll();
