//! The geo commands. They work on sorted sets, in which a member's score stands for its place.

mod area;
mod grid;
mod members;
mod query;
mod search;
#[cfg(test)]
mod tests;
mod words;

use self::query::destination_position;
use super::prelude::*;

/// Adds the keys that the options from position `FROM` on may name.
const fn storing<const FROM: u8>(command: Command) -> Command {
    let scores = |request: &[&[u8]]| destination_position(request, FROM as usize, "store");
    let distances = |request: &[&[u8]]| destination_position(request, FROM as usize, "storedist");
    command
        .keys(Keys::Named { option: "STORE", from: FROM, find: scores }, Access::OVERWRITE)
        .keys(Keys::Named { option: "STOREDIST", from: FROM, find: distances }, Access::OVERWRITE)
}

pub const FAMILY: Family = Family {
    group: Group::Geo,
    commands: &[
        Command::grow("geoadd", members::geoadd)
            .arity(AtLeast(5))
            .flags(Flags::ENDS_WITH_MEMBER)
            .key(Access::CHANGE)
            .doc(
                "key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]",
                "Adds members at places, or moves them.",
            ),
        Command::read("geopos", members::geopos)
            .arity(AtLeast(2))
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc("key [member [member ...]]", "Returns the longitude and latitude of members."),
        Command::read("geohash", members::geohash)
            .arity(AtLeast(2))
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc("key [member [member ...]]", "Returns the standard geohashes of members."),
        Command::read("geodist", members::geodist)
            .arity(AtLeast(4))
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc(
                "key member1 member2 [M | KM | FT | MI]",
                "Returns the distance between two members.",
            ),
        Command::read("geosearch", search::geosearch).arity(AtLeast(7)).key(Access::READ).doc(
            "key <FROMMEMBER member | FROMLONLAT longitude latitude> \
             <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> \
             [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
            "Returns the members in a circle or a box.",
        ),
        Command::grow("geosearchstore", search::geosearchstore)
            .arity(AtLeast(8))
            .key(Access::OVERWRITE)
            .keys(Keys::SECOND, Access::READ)
            .doc(
                "destination source <FROMMEMBER member | FROMLONLAT longitude latitude> \
                 <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> \
                 [ASC | DESC] [COUNT count [ANY]] [STOREDIST]",
                "Stores the result of GEOSEARCH.",
            ),
        storing::<6>(Command::grow("georadius", search::georadius).key(Access::READ))
            .arity(AtLeast(6))
            .doc(
                "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] \
                 [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
                "Returns or stores the members around a place.",
            ),
        Command::read("georadius_ro", search::georadius_ro)
            .arity(AtLeast(6))
            .key(Access::READ)
            .doc(
                "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] \
                 [WITHHASH] [COUNT count [ANY]] [ASC | DESC]",
                "As GEORADIUS, but cannot store.",
            ),
        storing::<5>(
            Command::grow("georadiusbymember", search::georadiusbymember).key(Access::READ),
        )
        .arity(AtLeast(5))
        .doc(
            "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
            "Returns or stores the members around a member.",
        ),
        Command::read("georadiusbymember_ro", search::georadiusbymember_ro)
            .arity(AtLeast(5))
            .key(Access::READ)
            .doc(
                "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
                 [COUNT count [ANY]] [ASC | DESC]",
                "As GEORADIUSBYMEMBER, but cannot store.",
            ),
    ],
};
