//! Finds the memory limit that Linux's control groups put on the process.
//!
//! The limit is the lowest that any file gives, in the process's own group or one above it. A file
//! that is missing hides no other: sandboxes have only some, and a group may lack the controller.

use std::fs;
use std::path::{Path, PathBuf};

/// `memory.high` kills nothing, but a process above it is slowed until it is of no use.
const LIMIT_FILES: [&str; 3] = ["memory.max", "memory.high", "memory.limit_in_bytes"];
/// In version 1's `memory.stat`, the only sign of a parent that a container cannot see.
const INHERITED_LIMIT: &str = "hierarchical_memory_limit ";
/// Version 1 writes "no limit" as a number just under 2^63.
const UNLIMITED: u64 = 1 << 62;

/// In bytes, with the file that gives it.
pub fn memory_limit() -> Option<(u64, PathBuf)> {
    limit_of(&read("/proc/self/cgroup".as_ref()), &read("/proc/self/mountinfo".as_ref()))
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

fn lists_memory(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "memory")
}

/// A line of `/proc/self/cgroup`, if its hierarchy may control memory.
fn parse_group(line: &str) -> Option<(Version, &Path)> {
    match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["0", "", path] => Some((Version::Two, path.as_ref())),
        [_, controllers, path] if lists_memory(controllers) => Some((Version::One, path.as_ref())),
        _ => None,
    }
}

struct Mount {
    version: Version,
    /// The group that is seen at `folder`.
    group: PathBuf,
    folder: PathBuf,
}

impl Mount {
    /// A line of `/proc/self/mountinfo`, if it shows such a hierarchy.
    fn parse(line: &str) -> Option<Self> {
        let (place, system) = line.split_once(" - ")?;
        let version = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::Two,
            ["cgroup", .., options] if lists_memory(options) => Version::One,
            _ => return None,
        };
        let unescape = |path: &str| path.replace(r"\040", " ").replace(r"\134", r"\").into();
        let mut paths = place.split(' ').skip(3).map(unescape);
        Some(Self { version, group: paths.next()?, folder: paths.next()? })
    }

    /// The way down from `folder` to a group, if that is beneath it.
    fn way_to<'a>(&self, group: &'a Path) -> Option<&'a Path> {
        group.strip_prefix(&self.group).ok().filter(|way| !way.starts_with(".."))
    }
}

fn limit_of(groups: &str, mounts: &str) -> Option<(u64, PathBuf)> {
    let mounts: Vec<_> = mounts.lines().filter_map(Mount::parse).collect();
    let limit_of_group = |(version, group): (Version, &Path)| {
        // A container may know its group by a name from outside, and see it at the mount itself.
        let (mount, way) = (mounts.iter().filter(|mount| mount.version == version))
            .map(|mount| (mount, mount.way_to(group)))
            .min_by_key(|(mount, way)| (way.is_none(), mount.group.components().count()))?;
        let levels = way.unwrap_or("".as_ref()).ancestors();
        levels.filter_map(|level| limit_in(&mount.folder.join(level))).min()
    };
    groups.lines().filter_map(parse_group).filter_map(limit_of_group).min()
}

fn limit_in(folder: &Path) -> Option<(u64, PathBuf)> {
    let limit_after = |(name, label): (&str, &str)| {
        let file = folder.join(name);
        let limit =
            read(&file).lines().find_map(|it| it.strip_prefix(label)?.trim().parse().ok())?;
        (1..UNLIMITED).contains(&limit).then_some((limit, file))
    };
    let own = LIMIT_FILES.into_iter().map(|name| (name, ""));
    own.chain([("memory.stat", INHERITED_LIMIT)]).filter_map(limit_after).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1: &str = "cgroup cgroup rw,memory";
    const V2: &str = "cgroup2 cgroup2 rw,nsdelegate";
    const NONE_IN_V1: &str = "9223372036854771712";

    /// With one hierarchy, of which the group `top` is mounted.
    fn limit(groups: &str, (top, system): (&str, &str), files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let others =
            "30 20 0:26 / /proc rw - proc proc rw\n31 20 0:27 / /cpu rw - cgroup cgroup rw,cpu";
        let mount = format!("40 20 0:36 {top} {} rw shared:9 - {system}", folder.path().display());
        let (limit, file) = limit_of(groups, &format!("{others}\n{mount}\n"))?;
        assert!(read(&file).contains(&limit.to_string()), "{file:?}");
        Some(limit)
    }

    #[test]
    fn a_version_1_parent_that_cannot_be_seen_counts() {
        let statistics = "cache 0\nhierarchical_memory_limit 1000\nhierarchical_memsw_limit 500";
        let files = [("memory.limit_in_bytes", NONE_IN_V1), ("memory.stat", statistics)];
        let groups = "5:cpu,cpuacct:/other\n4:memory:/ecs/task/box\n0::/\n";
        assert_eq!(limit(groups, ("/ecs/task/box", V1), &files), Some(1000));
    }

    #[test]
    fn a_sandbox_needs_no_statistics_nor_a_folder_of_the_name_that_it_gives() {
        for top in ["/", "/elsewhere"] {
            let files = [("memory.limit_in_bytes", "2000")];
            assert_eq!(limit("6:memory:/box\n", (top, V1), &files), Some(2000));
        }
    }

    #[test]
    fn a_version_2_group_without_the_controller_has_the_limit_above_it() {
        let files = [("a/memory.max", "3000"), ("a/b/memory.max", "max"), ("a/b/c/cpu.max", "9")];
        assert_eq!(limit("0::/a/b/c\n", ("/", V2), &files), Some(3000));
    }

    #[test]
    fn the_lowest_of_all_counts_and_memory_high_is_one() {
        let files = [("memory.max", "5000"), ("a/memory.high", "4000"), ("a/memory.max", "6000")];
        assert_eq!(limit("0::/a\n", ("/", V2), &files), Some(4000));
        assert_eq!(limit("0::/b\n", ("/", V2), &files), Some(5000));
        assert_eq!(limit(r"0::/x\x2dy/a", (r"/x\134x2dy", V2), &files), Some(4000));
    }

    #[test]
    fn no_limit_is_none() {
        let statistics = format!("hierarchical_memory_limit {NONE_IN_V1}");
        let files = [("memory.limit_in_bytes", NONE_IN_V1), ("memory.stat", &statistics)];
        assert_eq!(limit("4:memory:/\n", ("/", V1), &files), None);
        assert_eq!(limit("0::/\n", ("/", V2), &[("memory.max", "max")]), None);
        assert_eq!(limit_of("", ""), None);
    }
}
