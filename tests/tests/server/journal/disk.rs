//! A disk that stalls, fails and fills when it is told to, and that knows what it has synced.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::LazyLock;

use super::*;

static LIBRARY: LazyLock<&str> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/journal/disk.c");
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/disk.so");
    // Another test process may be loading the library meanwhile.
    let draft = format!("{library}.{}", std::process::id());
    let built = Command::new("cc").args(["-shared", "-fPIC", source, "-o", &draft]).status();
    assert!(built.expect("run the C compiler").success());
    fs::rename(draft, library).unwrap();
    library
});

/// See `disk.c`.
pub struct Disk(TempDir);

/// For each path: the file's inode, and how much of it is there.
pub type Image = BTreeMap<PathBuf, (String, usize)>;

impl Disk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    #[track_caller]
    pub fn start(&self, folder: &Folder, flags: &[&str]) -> (Server, Client) {
        loaded(self.launch(folder, flags).start())
    }

    pub fn launch(&self, folder: &Folder, flags: &[&str]) -> Launch {
        let launch = folder.launch(flags).variable("DISK", self.0.path().to_str().unwrap());
        launch.variable("LD_PRELOAD", *LIBRARY)
    }

    pub fn set(&self, switch: &str, on: bool) {
        let path = self.0.path().join(switch);
        if on { fs::write(path, "") } else { fs::remove_file(path) }.unwrap();
    }

    #[track_caller]
    pub fn await_stall(&self) {
        wait_until("a call has stalled", || self.0.path().join("stalled").exists());
    }

    /// `file` is on the disk already.
    pub fn begin_trace(&self, file: &Path) {
        let (metadata, folder) = (fs::metadata(file).unwrap(), file.parent().unwrap().display());
        let (inode, len, name) =
            (metadata.ino(), metadata.len(), file.file_name().unwrap().display());
        fs::hard_link(file, self.0.path().join(inode.to_string())).unwrap();
        let trace = format!("file {inode} {len}\nsynced {folder} {inode}={name}\n");
        fs::write(self.0.path().join("trace"), trace).unwrap();
    }

    /// Notes in the trace that so many writes have been promised to last.
    pub fn note_promise(&self, count: i64) {
        let mut trace = fs::File::options().append(true).open(self.0.path().join("trace")).unwrap();
        trace.write_all(format!("promised {count}\n").as_bytes()).unwrap();
    }

    /// What a power loss may leave at each step, with the most that was promised before the next.
    /// Names that are not synced may have reached the disk or not. Of the images that differ only
    /// in how much of an increment they have, the first and the last are given.
    pub fn images(&self) -> BTreeSet<(Image, i64)> {
        let (mut lengths, mut promised) = (BTreeMap::<&str, usize>::new(), 0);
        let mut folders = [BTreeMap::<&str, Vec<(&str, &str)>>::new(), BTreeMap::new()];
        let (mut images, mut names_seen) = (BTreeMap::new(), BTreeMap::new());
        let trace = fs::read_to_string(self.0.path().join("trace")).unwrap();
        for line in trace.lines() {
            let words: Vec<_> = line.split(' ').collect();
            let files = || words[2..].iter().map(|it| it.split_once('=').unwrap()).collect();
            match words[0] {
                "promised" => promised = words[1].parse().unwrap(),
                "file" => _ = lengths.insert(words[1], words[2].parse().unwrap()),
                "names" => _ = folders[1].insert(words[1], files()),
                _ => folders.iter_mut().for_each(|it| _ = it.insert(words[1], files())),
            }
            for folders in &folders {
                let files = folders.iter().flat_map(|(folder, files)| {
                    files.iter().map(|(inode, name)| (Path::new(folder).join(name), *inode))
                });
                let with_length =
                    |inode: &str| (inode.to_owned(), *lengths.get(inode).unwrap_or(&0));
                let image: Image = files.map(|(path, inode)| (path, with_length(inode))).collect();
                let names: Vec<_> =
                    image.iter().map(|(path, it)| (path.clone(), it.0.clone())).collect();
                names_seen.entry(names).or_insert([image.clone(), Image::new()])[1] = image.clone();
                images.insert(image, promised);
            }
        }
        names_seen.into_values().flatten().map(|image| (image.clone(), images[&image])).collect()
    }

    /// A copy of `original` as `image` has it.
    pub fn restore(&self, image: &Image, original: &Folder) -> Folder {
        let folder = Folder::new();
        for (path, (inode, len)) in image {
            let path = folder.path(path.strip_prefix(original.0.path()).unwrap());
            let bytes = fs::read(self.0.path().join(inode)).unwrap_or_default();
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, &bytes[..*len]).unwrap();
        }
        folder
    }
}
