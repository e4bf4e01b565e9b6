//! What all measurements share: which cores do what, how a server starts, how large the data is.

use std::process::Command;

use ebbcache_tests::{Launch, Product, Server, os};

use crate::failure::{Result, attempt};
use crate::load::{Expect, Load, Plan, Script, Until};
use crate::options::Options;

pub struct Rig {
    pub options: Options,
    /// Both are empty, and nothing is pinned, when there are too few cores to keep them apart.
    server_cpus: Vec<usize>,
    load_cpus: Vec<usize>,
    all_cpus: Vec<usize>,
}

impl Rig {
    /// Also pins the calling thread, and so every later one, to the load's cores.
    pub fn new(options: Options) -> Self {
        // Builds and installs while all cores are still allowed.
        for product in &options.servers {
            product.binary();
        }
        let cpus = os::allowed_cpus().expect("list the cores");
        let mut groups = cpus.chunks_exact(options.cores).map(<[usize]>::to_vec);
        let (server_cpus, load_cpus) = groups.next().zip(groups.next()).unwrap_or_default();
        let rig = Self { options, server_cpus, load_cpus, all_cpus: cpus };
        if rig.is_pinned() {
            os::pin_thread(&rig.load_cpus).expect("pin the load");
        }
        rig
    }

    pub fn is_pinned(&self) -> bool {
        !self.load_cpus.is_empty()
    }

    /// The conditions of this run, as a Markdown list.
    pub fn describe(&self) -> String {
        let Options { servers, cores, round, rounds, scale, .. } = &self.options;
        let cpus = if self.is_pinned() {
            format!("server on cores {:?}, load on {:?}", self.server_cpus, self.load_cpus)
        } else {
            "too few cores to pin: server and load compete".to_owned()
        };
        let versions: String = servers.iter().map(|&product| version(product)).collect();
        format!(
            "{versions}- threads: {cores}; {cpus}\n- best of {rounds} x {round:?}; scale {scale}"
        )
    }

    pub fn launch(&self, product: Product) -> Launch {
        self.launch_unpinned(product, self.options.cores).cpus(&self.server_cpus)
    }

    pub fn launch_unpinned(&self, product: Product, threads: usize) -> Launch {
        let flag = if product == Product::Ebbcache { "--threads" } else { "--io-threads" };
        Launch::new(product).metrics().cpus(&self.all_cpus).flags(&[flag, &threads.to_string()])
    }

    /// The programs that `work` starts may use every core.
    pub fn unpinned<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        os::pin_thread(&self.all_cpus)?;
        let outcome = attempt(work);
        if self.is_pinned() {
            os::pin_thread(&self.load_cpus)?;
        }
        outcome
    }

    pub fn start(&self, product: Product, flags: &[&str]) -> Server {
        self.launch(product).flags(flags).start()
    }

    pub fn start_limited(&self, product: Product, maxmemory: u64, policy: &str) -> Server {
        self.start(product, &["--maxmemory", &maxmemory.to_string(), "--maxmemory-policy", policy])
    }

    /// A number of keys or members under `--scale`, which takes none below 1000.
    pub fn scaled(&self, count: u64) -> u64 {
        ((count as f64 * self.options.scale) as u64).max(count.min(1000))
    }

    /// A `maxmemory` under `--scale`, which leaves it well above what an empty server uses.
    pub fn scaled_limit(&self, bytes: u64) -> u64 {
        self.scaled(bytes).max(8 << 20)
    }

    /// Runs a [`Script`] `count` times at full speed, with `{seq}` going from 0.
    pub fn fill(&self, server: &Server, script: &str, count: u64) -> Result<()> {
        self.fill_expecting(Expect::Hits, server, script, count)
    }

    pub fn fill_expecting(
        &self,
        expect: Expect,
        server: &Server,
        script: &str,
        count: u64,
    ) -> Result<()> {
        const BATCH_BYTES: usize = 16 << 10;
        let script = Script::parse(script, count);
        let depth = (BATCH_BYTES / script.bytes()).max(1) * script.commands();
        let plan = Plan { connections: 4, depth, expect, ..Plan::new(script) };
        Load::connect(server, &plan)?.run(Until::Repeated(count)).map(drop)
    }
}

fn version(product: Product) -> String {
    let output = Command::new(product.binary()).arg("--version").output().expect("run the server");
    format!("- {}\n", String::from_utf8_lossy(&output.stdout).trim())
}
