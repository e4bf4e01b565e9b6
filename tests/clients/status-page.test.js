// The status page in headless Chromium, against a real server.
/* global document, getComputedStyle, getSelection -- in functions that run in the page */

const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const { once } = require("node:events");
const { mkdtempSync, rmSync } = require("node:fs");
const { connect, createServer } = require("node:net");
const { tmpdir } = require("node:os");
const { env } = require("node:process");
const { after, before, test } = require("node:test");
const { clearInterval, setInterval } = require("node:timers");
const Redis = require("ioredis");
const { chromium } = require("playwright-core");

const ORIGIN = `http://127.0.0.1:${env.EBBCACHE_METRICS_PORT}`;
const HTML_KEY = "<img src=x onerror=alert(1)>:<script>alert(2)</script>&amp;";

let browser;

before(async () => {
  const executablePath = execFileSync("which", ["chromium-headless-shell"]).toString().trim();
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});

after(() => browser.close());

async function startServer(t, flags = "") {
  const cwd = mkdtempSync(`${tmpdir()}/ebbcache-`);
  const ports = `--port ${env.EBBCACHE_PORT} --metrics-port ${env.EBBCACHE_METRICS_PORT}`;
  const args = `--bind 127.0.0.1 --threads 2 ${ports} ${flags}`.trim().split(" ");
  const child = spawn(env.EBBCACHE_BIN, args, { cwd, env: {}, stdio: "ignore" });
  const ended = once(child, "exit");
  const client = new Redis(Number(env.EBBCACHE_PORT), "127.0.0.1", {
    retryStrategy: () => 50,
    maxRetriesPerRequest: 400,
  });
  client.on("error", () => {}); // It is refused until the server listens.
  async function stop() {
    client.disconnect();
    child.kill("SIGKILL");
    await ended;
    rmSync(cwd, { recursive: true, force: true });
  }
  t.after(stop);
  await client.ping();
  return { client, child, stop };
}

/** `faults` gathers errors, dialogs and requests to elsewhere. */
async function open(t, options) {
  const [page, faults] = [await browser.newPage(options), []];
  t.after(() => page.close());
  page.on("console", (message) => faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`dialog ${dialog.message()}`));
  page.on("request", (it) => it.url().startsWith(`${ORIGIN}/`) || faults.push(it.url()));
  await page.goto(ORIGIN);
  await sees(page, "#state", "Live");
  return { page, faults };
}

function sees(page, selector, hasText) {
  return page.locator(selector, { hasText }).first().waitFor();
}

/** Loops over more keys than fit in 4 MB, and keeps two keys hot, until `done` settles. */
async function loadUntil(client, done) {
  let isDone = false;
  const settled = done.finally(() => (isDone = true));
  const load = async () => {
    for (let next = 0; !isDone;) {
      const keys = Array.from({ length: 200 }, () => `user:${next++ % 3000}`);
      const values = await client.mget(keys);
      const batch = client.pipeline().set(`brief:${next}`, 1, "PX", 20);
      keys.forEach((key, at) => values[at] || batch.set(key, randomBytes(2000)));
      for (let n = 0; n < 50; n++) batch.incr(HTML_KEY).incr("W".repeat(300));
      await batch.exec();
    }
  };
  await Promise.all([settled, load()]);
}

async function assertIsTidy(page) {
  assert.doesNotMatch(await page.innerHTML("body"), /NaN|undefined|Infinity|null/);
  const overflowing = await page.evaluate(() => {
    const { clientWidth, scrollWidth } = document.documentElement;
    const sticksOut = (element) => {
      const [inner, card] = [element, element.closest("section")].map((it) =>
        it.getBoundingClientRect(),
      );
      return inner.width > 0 && (inner.left < card.left || inner.right > card.right);
    };
    const outside = [...document.querySelectorAll("section *")].filter(sticksOut);
    return [scrollWidth - clientWidth, ...outside.map((element) => element.outerHTML)];
  });
  assert.deepEqual(overflowing, [0]);
}

/** The luminance of a card, and the least contrast of any text on one, as WCAG defines them. */
async function measureColours(page) {
  const [card, ...texts] = await page.evaluate(() => [
    getComputedStyle(document.querySelector("section")).backgroundColor,
    ...[...document.querySelectorAll("section *")].map(
      (it) => getComputedStyle(it)[it.tagName === "text" ? "fill" : "color"],
    ),
  ]);
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminance = (colour) => {
    const [red, green, blue] = colour.match(/[\d.]+/g).map((part) => linear(part / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const ratios = texts.map((text) => (luminance(text) + 0.05) / (luminance(card) + 0.05));
  return { card: luminance(card), contrast: Math.min(...ratios.map((it) => Math.max(it, 1 / it))) };
}

test("an empty server has a tidy page that says how to see key names", async (t) => {
  await startServer(t);
  const { page, faults } = await open(t);
  await sees(page, "#advice", "too few recent reads");
  await sees(page, "#hit-ratio", "no reads");
  await sees(page, "#names-hint", "CONFIG SET metrics-key-names yes");
  assert.equal(await page.isVisible("#hot-keys"), false);
  await assertIsTidy(page);
  assert.deepEqual(faults, []);
});

test("compression shows its ratio", async (t) => {
  const { client } = await startServer(t, "--maxmemory 4mb --threads 1");
  const { page, faults } = await open(t);
  await sees(page, "#compression", "no value is compressed");
  for (let key = 0; key < 100; key++) await client.set(`${key}`, "text ".repeat(20_000));
  await sees(page, "#compression .figure", /^\d+\.\dx/);
  await assertIsTidy(page);
  assert.deepEqual(faults, []);
});

test("evenly read keys that all miss", async (t) => {
  const { client } = await startServer(t, "--maxmemory 4mb --metrics-key-names yes");
  const { page, faults } = await open(t);
  const names = (family) => Array.from({ length: 1000 }, (_, id) => `${id}:${family}`);
  await client.mset(names("my  città").flatMap((name) => [name, 1]));

  await t.test("are a family, in which no key stands out", async () => {
    const signs = Promise.all([
      sees(page, "#hot-keys", "No key stands out."),
      sees(page, "#prefixes .family", /^\*:profile.*100%.unknown/),
      sees(page, "#curve .present", /^0%$/),
    ]);
    const reading = setInterval(() => client.mget(names("profile")).catch(() => {}), 500);
    await signs.finally(() => clearInterval(reading));
    const shown = await page.locator("#prefixes .name").allInnerTexts();
    assert.deepEqual(shown, ["*:my  città", "*:profile"]);
  });

  await t.test("leave room for the word now", async () => {
    const [ratio, now] = await page.evaluate(() =>
      [...document.querySelectorAll("#curve .present")].map((it) =>
        it.getBoundingClientRect().toJSON(),
      ),
    );
    assert.ok(now.bottom <= ratio.top + 1, `${now.bottom} and ${ratio.top}`);
  });

  await t.test("say that they are paused while text is selected", async () => {
    await page.evaluate(() => getSelection().selectAllChildren(document.querySelector("#shards")));
    await sees(page, "#state", "Paused");
    await page.evaluate(() => getSelection().empty());
    await sees(page, "#state", "Live");
  });

  assert.deepEqual(faults, []);
});

test("under load", async (t) => {
  const flags = "--maxmemory 4mb --maxmemory-policy allkeys-lru --metrics-key-names yes";
  const { client } = await startServer(t, flags);
  const { page, faults } = await open(t);

  await t.test("the open page follows the traffic", async () => {
    await sees(page, "#shards .figure", /^0 keys/);
    const signs = [
      sees(page, "#advice", /More memory would help|before adding memory/),
      sees(page, "#misses li", /Evicted.*[5-9]\d%|Evicted.*100%/),
      sees(page, "#throughput .figure", /^[1-9]/),
      sees(page, "#memory .figure", /([5-9]\d|100)% of 4 MiB/),
      sees(page, "#expiry .figure", /\d m?s/),
      sees(page, "#prefixes td", "user:*"),
      sees(page, "#hot-keys td", "WWW…"),
      sees(page, "#hot-keys td", "onerror"),
    ];
    await loadUntil(client, Promise.all(signs));
    assert.equal(await page.locator("#curve circle").count(), 5);
    assert.deepEqual((await page.locator("#curve .present").allTextContents()).slice(1), [
      "now",
      "4 MiB",
    ]);
    assert.equal(await page.isVisible("#names-hint"), false);
    await assertIsTidy(page);
  });

  await t.test("a key named like HTML stays text", async () => {
    assert.ok((await page.locator("#hot-keys .name").allTextContents()).includes(HTML_KEY));
    assert.equal(await page.locator("main img, main script").count(), 0);
  });

  await t.test("a phone needs no sideways scrolling", async (t) => {
    const phone = await open(t, { viewport: { width: 360, height: 740 } });
    await sees(phone.page, "#hot-keys td", "WWW…");
    await assertIsTidy(phone.page);
    assert.deepEqual(phone.faults, []);
  });

  await t.test("text is legible in light and dark mode", async () => {
    const light = await measureColours(page);
    await page.emulateMedia({ colorScheme: "dark" });
    const dark = await measureColours(page);
    assert.ok(light.card > 0.9 && dark.card < 0.05, `${light.card} and ${dark.card}`);
    assert.ok(
      Math.min(light.contrast, dark.contrast) >= 4.5,
      `${light.contrast} and ${dark.contrast}`,
    );
  });

  assert.deepEqual(faults, []);
});

test("the page shows a primary's replicas, and a replica's link", async (t) => {
  const { client } = await startServer(t);
  const { page, faults } = await open(t);
  assert.equal(await page.isVisible("#replication"), false);
  const link = connect(Number(env.EBBCACHE_PORT), "127.0.0.1").resume();
  link.on("error", () => {}); // The server is killed in the end.
  link.write("REPLCONF listening-port 7000\r\nPSYNC ? -1\r\n");
  await sees(page, "#replication", "Primary of 1 replica");
  await sees(page, "#replication td", "127.0.0.1:7000");
  await assertIsTidy(page);

  const mute = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  t.after(() => mute.close());
  await once(mute, "listening");
  await client.replicaof("127.0.0.1", mute.address().port);
  await sees(page, "#replication", `Link down to the primary 127.0.0.1:${mute.address().port}`);
  assert.deepEqual(faults, []);
});

test("the page says when the server hangs, is gone, and is a new one", async (t) => {
  const { child, stop } = await startServer(t);
  const { page, faults } = await open(t);
  child.kill("SIGSTOP");
  await sees(page, "#notice", "The server is not answering");
  assert.equal(await page.locator("main.stale").count(), 1);
  await stop();
  await page.waitForEvent("requestfailed");
  await sees(page, "#state", "Not answering");
  await startServer(t);
  await sees(page, "#notice", "The server has restarted");
  assert.equal(await page.locator("main.stale").count(), 0);
  assert.deepEqual(
    faults.filter((fault) => !fault.includes("net::ERR_")),
    [],
  );
});
