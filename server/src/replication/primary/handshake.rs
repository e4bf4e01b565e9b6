//! What a would-be replica says about itself with `REPLCONF`, before it asks for the stream.

use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::number::parse_i64;

const HOST_BYTES_MAX: usize = 255;

#[derive(Clone, Default)]
pub struct Handshake {
    pub host: Option<String>,
    pub port: u16,
    tells_version: bool,
    is_ebbcache: bool,
    /// Whether it can follow a change of id without a full copy.
    pub follows_new_id: bool,
    /// As `redis-cli --rdb` does.
    pub wants_file_only: bool,
}

impl Handshake {
    /// Valkey's files have their own form of field TTLs. Redis does not tell its version.
    pub fn is_valkey(&self) -> bool {
        self.tells_version && !self.is_ebbcache
    }

    pub fn set(&mut self, option: &[u8], value: &[u8]) -> Result {
        match &option.to_ascii_lowercase()[..] {
            b"listening-port" => {
                let port = parse_i64(value).and_then(|port| port.try_into().ok());
                self.port = port.ok_or(CommandError::NOT_AN_INTEGER)?;
            }
            b"ip-address" => self.host = Some(parse_host(value)?),
            b"capa" if value.eq_ignore_ascii_case(b"ebbcache") => self.is_ebbcache = true,
            b"capa" => self.follows_new_id |= value.eq_ignore_ascii_case(b"psync2"),
            b"version" => self.tells_version = true,
            b"rdb-only" if matches!(value, b"0" | b"1") => self.wants_file_only = value == b"1",
            b"rdb-only" => {
                let text = "ERR value is out of range, value must between 0 and 1";
                return Err(CommandError::new(text));
            }
            b"rdb-filter-only" => {
                let before = "ERR Unsupported rdb-filter-only option: ";
                return Err(CommandError::quoting(before, value, ""));
            }
            _ => {
                return Err(CommandError::quoting(
                    "ERR Unrecognized REPLCONF option: ",
                    option,
                    "",
                ));
            }
        }
        Ok(())
    }
}

/// It goes into a line of `INFO` that Sentinel splits at commas.
fn parse_host(value: &[u8]) -> Result<String> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b",=".contains(byte);
    if value.len() > HOST_BYTES_MAX || !value.iter().all(is_plain) {
        return Err(CommandError::new("ERR REPLCONF ip-address is not an address or a host name"));
    }
    Ok(String::from_utf8_lossy(value).into())
}
