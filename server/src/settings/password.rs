//! `requirepass` and `requirepass-file`. They are two ways to give one value: the later one wins.

use std::io;

use super::Settings;
use super::text::{self, BYTE_ORDER_MARK};

pub const NAMES: [&str; 2] = ["requirepass", "requirepass-file"];

impl Settings {
    /// The one of the two settings that is in force.
    pub(super) fn password_source(&self) -> &'static str {
        NAMES[usize::from(self.requirepass_file.is_some())]
    }

    pub(super) fn prefer_password_file(&mut self) {
        if self.requirepass_file.is_some() {
            self.requirepass.clear();
        }
    }

    pub(super) fn read_password_file(&mut self) -> io::Result<()> {
        let Some(path) = &self.requirepass_file else { return Ok(()) };
        let text = text::read_file(&self.process.resolve(path))?;
        let mut password = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
        while let [rest @ .., b'\r' | b'\n'] = password {
            password = rest;
        }
        // A secret that has not been filled in must not leave the server open.
        if password.is_empty() {
            return Err(io::Error::other("the file is empty"));
        }
        self.requirepass = password.into();
        Ok(())
    }
}
