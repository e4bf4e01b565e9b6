//! Places, units and distances, as requests and replies spell them.

use super::grid::Place;
use crate::command::prelude::*;

pub fn parse_place(args: &mut Args) -> Result<Place> {
    let place = Place { longitude: args.float()?, latitude: args.float()? };
    if place.is_on_the_map() {
        return Ok(place);
    }
    let Place { longitude, latitude } = place;
    Err(CommandError::text(format!(
        "ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}"
    )))
}

/// Gives the unit's length in metres.
pub fn parse_unit(args: &mut Args) -> Result<f64> {
    [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)]
        .into_iter()
        .find_map(|(name, metres)| args.eat(name).then_some(metres))
        .ok_or(CommandError::new("ERR unsupported unit provided. please use M, KM, FT, MI"))
}

pub fn reply_place(place: Place, reply: &mut Reply) {
    reply.array(2);
    reply.double(place.longitude);
    reply.double(place.latitude);
}

/// With four decimals. Half the globe is 66 million feet, so the text has at most 13 bytes.
pub fn reply_distance(distance: f64, reply: &mut Reply) {
    let mut rest = (distance * 1e4).round_ties_even() as u64;
    let (mut text, mut start) = ([b'.'; 13], 13);
    let point = text.len() - 5;
    while rest > 0 || start >= point {
        start -= 1;
        if start != point {
            text[start] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
    }
    reply.bulk(&text[start..]);
}
