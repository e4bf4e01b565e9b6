// node-redis in both protocol versions, and its client-side cache.

const assert = require("node:assert/strict");
const { env } = require("node:process");
const { test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { createClient, WatchError } = require("redis");

async function connect(t, options) {
  const client = createClient({ url: `redis://127.0.0.1:${env.EBBCACHE_PORT}`, ...options });
  t.after(() => client.destroy());
  await client.connect();
  await client.flushAll();
  return client;
}

for (const RESP of [2, 3]) {
  test(`RESP${RESP}: values come back, and a scan finds every key`, async (t) => {
    const client = await connect(t, { RESP });
    const keys = Array.from({ length: 1000 }, (_, n) => `key:${n}`);
    await Promise.all(keys.map((key) => client.set(key, "é", { EX: 100 })));
    await client.hSet("hash", { a: 1 });
    await client.zAdd("zset", { value: "a", score: 1.5 });
    assert.deepEqual(await client.mGet(["key:7", "missing"]), ["é", null]);
    assert.deepEqual({ ...(await client.hGetAll("hash")) }, { a: "1" });
    assert.deepEqual(await client.zRangeWithScores("zset", 0, -1), [{ value: "a", score: 1.5 }]);
    const found = [];
    for await (const page of client.scanIterator({ MATCH: "key:*" })) found.push(...page);
    assert.deepEqual(new Set(found), new Set(keys));
  });

  test(`RESP${RESP}: a transaction runs unless a watched key has changed`, async (t) => {
    const [client, other] = [await connect(t, { RESP }), await connect(t, { RESP })];
    assert.deepEqual(await client.multi().incr("n").get("n").exec(), [1, "1"]);
    await client.watch("n");
    await other.incr("n");
    await assert.rejects(client.multi().incr("n").exec(), WatchError);
  });

  test(`RESP${RESP}: a script's message reaches a subscriber`, async (t) => {
    const [client, subscriber] = [await connect(t, { RESP }), await connect(t, { RESP })];
    let hear;
    const heard = new Promise((resolve) => (hear = resolve));
    await subscriber.pSubscribe("news.*", (...message) => hear(message));
    const script = "return redis.call('publish', ARGV[1], 'hello')";
    assert.equal(await client.eval(script, { arguments: ["news.a"] }), 1);
    assert.deepEqual(await heard, ["hello", "news.a"]);
  });
}

test("the client-side cache serves reads until a write", async (t) => {
  const writer = await connect(t, {});
  const caching = await connect(t, { RESP: 3, clientSideCache: { maxEntries: 100 } });
  await writer.set("k", "old");
  for (let read = 0; read < 10; read++) assert.equal(await caching.get("k"), "old");
  assert.equal(caching.clientSideCache.stats().hitCount, 9);
  await writer.set("k", "new");
  while ((await caching.get("k")) !== "new") await sleep(5);
});
