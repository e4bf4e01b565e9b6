// Does with ioredis what counting_client.py does. Usage: counting-client.js HOST LOG KEY...

const { openSync, writeSync } = require("node:fs");
const { argv, env, hrtime } = require("node:process");
const { setTimeout: sleep } = require("node:timers/promises");
const { Cluster } = require("ioredis");

const LANES = 3;
const PAUSE_MS = 10;
const [host, path, ...keys] = argv.slice(2);
const log = openSync(path, "a");
const cluster = new Cluster([{ host, port: 6379 }], {
  redisOptions: { password: env.REDISCLI_AUTH },
});
// Each command reports its own failure.
cluster.on("error", () => {});

const now = () => Number(hrtime.bigint()) / 1e9;

async function count(lane) {
  for (;;) {
    for (const key of keys.filter((_, index) => index % LANES === lane)) {
      for (const name of ["incr", "get"]) {
        const start = now();
        const outcome = await cluster[name](key).then(Number, (error) => `failed ${error}`);
        writeSync(log, `${name} ${key} ${start} ${now()} ${outcome}\n`);
      }
      await sleep(PAUSE_MS);
    }
  }
}

for (let lane = 0; lane < LANES; lane++) {
  count(lane);
}
