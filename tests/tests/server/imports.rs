//! No files of a crate import each other in a circle.
//!
//! An import counts as being from the file that defines the item, however it is re-exported.
//! A module's imports from its own submodules do not count, and neither do tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const CRATES: [&str; 5] =
    ["protocol/src", "engine/src", "server/src", "tests/src", "tests/benches/compare"];

/// Imports between types that hold each other, and so cannot be put in layers.
const EXCEPTIONS: [(&str, &str, &str); 2] = [
    // A command's handler takes the context, which can look up and call any command.
    ("engine/src", "dispatch/declaration", "dispatch/context"),
    // A client knows its server, which lists its clients.
    ("server/src", "client", "server"),
];

/// A module or an item, from the root of its crate or as it was written.
type Name = Vec<String>;

#[derive(Default)]
struct Crate {
    /// For each file, the paths that it imports or writes out.
    files: BTreeMap<Name, Vec<Name>>,
}

impl Crate {
    fn read(&mut self, folder: &Path, module: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let is_front = ["mod", "lib", "main"].contains(&stem);
            let name: Name =
                module.iter().cloned().chain((!is_front).then(|| stem.into())).collect();
            if stem.ends_with("tests") {
                continue;
            } else if path.is_dir() {
                self.read(&path, &name);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.add(name, &fs::read_to_string(&path).unwrap());
            }
        }
    }

    fn add(&mut self, module: Name, source: &str) {
        let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = source.lines().map(|line| line.split("//").next().unwrap());
        let code = code.collect::<Vec<_>>().join(" ").replace("pub(in crate::", "pub(");
        let (mut rest, paths) = (&code[..], self.files.entry(module).or_default());
        let starts = |text: &str| ["use ", "crate::", "super::"].map(|it| text.find(it));
        while let Some(start) = starts(rest).into_iter().flatten().min() {
            rest = read_paths(rest[start..].trim_start_matches("use "), Vec::new(), paths);
        }
    }

    /// The file that defines what `path` means in `module`, if that is in this crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<Name> {
        let mut module = module.to_vec();
        for (at, word) in path.iter().enumerate() {
            let child = [&module[..], &path[at..=at]].concat();
            match word.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                _ if self.files.contains_key(&child) => module = child,
                _ if at == 0 => return None,
                _ if !self.has_submodules(&module) => break,
                _ => {
                    let import = self.files[&module].iter().find(|it| it.last() == Some(word));
                    return import.map_or(Some(module.clone()), |it| self.resolve(&module, it));
                }
            }
        }
        Some(module)
    }

    fn has_submodules(&self, module: &[String]) -> bool {
        self.files.keys().any(|file| file.len() > module.len() && file.starts_with(module))
    }

    /// One circle, as the files on it, if there is any.
    fn circle(&self, is_excepted: impl Fn(&str, &str) -> bool) -> Option<Vec<String>> {
        let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
        for (file, paths) in &self.files {
            let sources = paths.iter().filter_map(|path| self.resolve(file, path));
            let sources = sources.filter(|it| !it.starts_with(file)).map(|it| it.join("/"));
            let file = file.join("/");
            imports.insert(file.clone(), sources.filter(|it| !is_excepted(&file, it)).collect());
        }
        // What is left once the files that import nothing have gone leads into a circle.
        while let Some((done, _)) = imports.iter().find(|(_, sources)| sources.is_empty()) {
            let done = done.clone();
            imports.remove(&done);
            imports.values_mut().for_each(|sources| _ = sources.remove(&done));
        }
        let mut way = vec![imports.keys().next()?.clone()];
        loop {
            let next = imports[way.last()?].first()?;
            match way.iter().position(|file| file == next) {
                Some(start) => return Some(way.split_off(start)),
                None => way.push(next.clone()),
            }
        }
    }
}

/// Reads `a::b` or `a::{b, c::d}` from the start of `text`, and gives the rest.
fn read_paths<'t>(text: &'t str, mut path: Name, paths: &mut Vec<Name>) -> &'t str {
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.starts_with('}') {
            rest = read_paths(rest.trim_start_matches([',', ' ']), path.clone(), paths);
            rest = rest.trim_start_matches(|it| it != ',' && it != '}');
        }
        return &rest[1..];
    }
    let rest = text.trim_start_matches(|it: char| it.is_alphanumeric() || it == '_' || it == '*');
    path.push(text[..text.len() - rest.len()].into());
    if let Some(rest) = rest.strip_prefix("::") {
        return read_paths(rest, path, paths);
    }
    if path.last().is_some_and(|word| !word.is_empty()) {
        paths.push(path);
    }
    rest
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = CRATES.into_iter().filter_map(|folder| {
        let mut files = Crate::default();
        files.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder), &[]);
        let circle = files.circle(|file, source| EXCEPTIONS.contains(&(folder, file, source)))?;
        Some(format!("{folder}: {}", circle.join(" -> ")))
    });
    let circles: Vec<_> = circles.collect();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_through_a_re_export_and_a_path_that_is_written_out() {
    let mut files = Crate::default();
    files.add(vec![], "mod a; mod b; mod c; pub use b::{Other, Thing};");
    files.add(vec!["a".into()], "use std::fmt;\nuse super::{\n    Thing as Part,\n};");
    files.add(vec!["b".into()], "const SIZE: usize = crate::c::SIZE;");
    files.add(vec!["c".into()], "// use crate::a::Whole;");
    assert_eq!(files.circle(|_, _| false), None);
    files.add(vec!["c".into()], "use crate::a::Whole;");
    assert_eq!(files.circle(|_, _| false).unwrap(), ["a", "b", "c"]);
}
