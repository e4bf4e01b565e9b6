// ioredis with its default options.

const assert = require("node:assert/strict");
const { Buffer } = require("node:buffer");
const { once } = require("node:events");
const { env } = require("node:process");
const { test } = require("node:test");
const Redis = require("ioredis");

async function connect(t, options) {
  const client = new Redis({ host: "127.0.0.1", port: Number(env.EBBCACHE_PORT), ...options });
  t.after(() => client.disconnect());
  await client.flushall();
  return client;
}

test("pipelines and transactions report each result in its place", async (t) => {
  const client = await connect(t);
  for (const batch of [client.pipeline(), client.multi()]) {
    const bytes = Buffer.from([0, 255, 13, 10]);
    const [set, pop, get] = await batch.set("k", bytes).lpop("k").getBuffer("k").exec();
    assert.deepEqual([set[1], get[1]], ["OK", bytes]);
    assert.match(pop[0].message, /^WRONGTYPE/);
  }
});

test("a scan stream finds every field", async (t) => {
  const client = await connect(t, { enableAutoPipelining: true });
  const fields = Array.from({ length: 2000 }, (_, n) => `field:${n}`);
  await Promise.all(fields.map((field) => client.hset("hash", field, "v")));
  const found = (await client.hscanStream("hash").toArray()).flat();
  assert.deepEqual(new Set(found), new Set([...fields, "v"]));
});

test("a defined command is loaded again after the scripts are flushed", async (t) => {
  const client = await connect(t);
  const lua = "return redis.call('incrby', KEYS[1], cjson.decode(ARGV[1]).by)";
  client.defineCommand("add", { numberOfKeys: 1, lua });
  assert.equal(await client.add("n", '{"by": 2}'), 2);
  await client.script("FLUSH");
  assert.equal(await client.add("n", '{"by": 3}'), 5);
});

test("a subscriber gets a message, and a blocked client an element", async (t) => {
  const [client, subscriber, worker] = [await connect(t), await connect(t), await connect(t)];
  await subscriber.subscribe("news");
  const waits = Promise.all([once(subscriber, "message"), worker.brpop("urgent", "jobs", 0)]);
  await client.pipeline().publish("news", "hello").lpush("jobs", "a").exec();
  assert.deepEqual((await waits).flat(), ["news", "hello", "jobs", "a"]);
});

test("a killed client comes back with its name and database", async (t) => {
  const [client, operator] = [await connect(t, { db: 3, connectionName: "app" }), await connect(t)];
  const back = once(client, "ready");
  assert.equal(await operator.client("KILL", "ID", await client.client("ID")), 1);
  await back;
  assert.match(await client.client("INFO"), / name=app .* db=3 /);
});
