// The benchmark's load: `node bullmq-load.js PORT JOBS PARALLEL` adds that many jobs of a kilobyte,
// each by itself, and ends when a worker has completed them all.

const { argv } = require("node:process");
const { Queue, Worker } = require("bullmq");

/**
 * @param {number} port
 * @param {number} jobs
 * @param {number} parallel How many jobs are being added, and being run, at a time.
 * @returns {Promise<void>}
 */
async function main(port, jobs, parallel) {
  const connection = { host: "127.0.0.1", port };
  const queue = new Queue("mail", { connection, defaultJobOptions: { removeOnComplete: 1000 } });
  const worker = new Worker("mail", async () => "sent", { connection, concurrency: parallel });
  let [added, completed] = [0, 0];
  const done = new Promise((resolve, reject) => {
    worker.on("completed", () => ++completed === jobs && resolve(undefined)).on("error", reject);
  });
  const produce = async () => {
    while (added < jobs) {
      await queue.add("welcome", { user: added++, text: "Hello there. ".repeat(77) });
    }
  };
  await Promise.all([done, ...Array.from({ length: parallel }, produce)]);
  await Promise.all([worker.close(), queue.close()]);
}

main(Number(argv[2]), Number(argv[3]), Number(argv[4]));
