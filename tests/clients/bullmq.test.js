// BullMQ, whose scripts keep a stream of events beside each queue.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { env } = require("node:process");
const { test } = require("node:test");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");
const Redis = require("ioredis");

const connection = { host: "127.0.0.1", port: Number(env.EBBCACHE_PORT) };

// A queue of the test's own, and the means to work on it.
async function open(t, options) {
  const closed = (it) => (t.after(() => it.close()), it);
  const queue = closed(new Queue(t.name, { connection, ...options }));
  const events = closed(new QueueEvents(t.name, { connection, lastEventId: "0" }));
  await events.waitUntilReady();
  const work = (run, more) => closed(new Worker(t.name, run, { connection, ...more }));
  return { queue, events, work, closed };
}

test("two workers run each job once, and its result comes back as an event", async (t) => {
  const { queue, events, work } = await open(t);
  const numbers = Array.from({ length: 200 }, (_, n) => n);
  const [seen, results] = [[], []];
  const done = new Promise((resolve) => {
    events.on("completed", ({ returnvalue }) => results.push(returnvalue) === 200 && resolve());
  });
  const double = async ({ data }) => (seen.push(data.n), 2 * data.n);
  work(double, { concurrency: 4 });
  work(double, { concurrency: 4 });
  await queue.addBulk(numbers.map((n) => ({ name: "double", data: { n } })));
  await done;
  const sorted = (list) => list.toSorted((a, b) => a - b);
  assert.deepEqual(sorted(seen), numbers);
  assert.deepEqual(sorted(results), numbers.map((n) => 2 * n));
  assert.equal(await queue.getCompletedCount(), 200);
});

test("priorities and delays decide the order", async (t) => {
  const { queue, events, work } = await open(t);
  await queue.add("second", {}, { priority: 9 });
  await queue.add("first", {}, { priority: 1 });
  const last = await queue.add("third", {}, { delay: 100, priority: 20 });
  const order = [];
  work(async ({ name }) => void order.push(name));
  await last.waitUntilFinished(events);
  assert.deepEqual(order, ["first", "second", "third"]);
});

test("a failing job is tried again and then kept as failed", async (t) => {
  const { queue, events, work } = await open(t);
  work(async () => assert.fail("out of paper"));
  const job = await queue.add("print", {}, { attempts: 3, backoff: { type: "fixed", delay: 10 } });
  await assert.rejects(job.waitUntilFinished(events), /out of paper/);
  const [failed] = await queue.getFailed();
  assert.equal(failed.attemptsMade, 3);
});

test("a parent job gets the results of its children", async (t) => {
  const { events, work, closed } = await open(t);
  const sum = (values) => Object.values(values).reduce((total, n) => total + n, 0);
  work(async (job) => job.data.n + sum(await job.getChildrenValues()));
  const node = (n, children) => ({ name: "sum", queueName: t.name, data: { n }, children });
  const flows = closed(new FlowProducer({ connection }));
  const { job } = await flows.add(node(1, [node(20), node(300, [node(4000)])]));
  assert.equal(await job.waitUntilFinished(events), 4321);
});

test("the stream of events stays near its limit", async (t) => {
  const { queue, work } = await open(t, { streams: { events: { maxLen: 10 } } });
  await queue.addBulk(Array.from({ length: 300 }, () => ({ name: "nothing", data: {} })));
  await once(work(async () => {}), "drained");
  const client = new Redis(connection);
  t.after(() => client.disconnect());
  const length = await client.xlen(queue.toKey("events"));
  assert.ok(length >= 10 && length < 300, `${length} events`);
});
