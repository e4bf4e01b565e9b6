//! The arguments of `GEOSEARCH`, `GEORADIUS` and their relatives, after the keys.

use super::area::{Area, Shape};
use super::grid::Place;
use super::words::{parse_place, parse_unit};
use crate::command::prelude::*;
use crate::value::View;
use crate::value::sorted_set::{Direction, SortedSet};

/// What a command's name has already settled about its query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form<'a> {
    /// The centre and radius come first.
    Radius {
        by_member: bool,
        may_store: bool,
    },
    Search {
        destination: Option<&'a [u8]>,
    },
}

#[derive(Default)]
pub struct Query<'a> {
    centre: Option<Place>,
    is_from_member: bool,
    shape: Option<Shape>,
    pub metres_per_unit: f64,
    /// By distance.
    pub order: Option<Direction>,
    pub count: Option<usize>,
    /// Whether the first `count` that are found will do.
    pub takes_any: bool,
    pub with_distance: bool,
    pub with_score: bool,
    pub with_place: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distance: bool,
}

type Source<'a> = Option<View<'a, SortedSet>>;

impl<'a> Query<'a> {
    pub fn parse(mut args: Args<'a>, form: Form<'a>, source: Source) -> Result<Self> {
        let mut query = Self::default();
        match form {
            // Redis reads neither the member nor the radius for a key that is absent.
            Form::Radius { by_member: true, .. } if source.is_none() => _ = args.take(3)?,
            Form::Radius { by_member, .. } => {
                query.parse_centre(&mut args, by_member, source)?;
                query.parse_circle(&mut args)?;
            }
            Form::Search { destination } => query.destination = destination,
        }
        query.parse_options(&mut args, form, source)?;
        query.check(form, args.request()[0])?;
        if query.count.is_some() && !query.takes_any {
            query.order.get_or_insert(Direction::Ascending);
        }
        Ok(query)
    }

    /// Absent only if the key is.
    pub fn area(&self) -> Option<Area> {
        Some(Area::new(self.centre?, self.shape?, self.metres_per_unit))
    }

    /// How many facts follow each member in the reply.
    pub fn details(&self) -> usize {
        [self.with_distance, self.with_score, self.with_place].into_iter().map(usize::from).sum()
    }

    fn parse_options(&mut self, args: &mut Args<'a>, form: Form, source: Source) -> Result {
        let is_search = matches!(form, Form::Search { .. });
        let may_store = matches!(form, Form::Radius { may_store: true, .. });
        while let Some(word) = args.keyword() {
            match (&*word, args.len(), self.shape) {
                (b"withdist", ..) => self.with_distance = true,
                (b"withhash", ..) => self.with_score = true,
                (b"withcoord", ..) => self.with_place = true,
                (b"any", ..) => self.takes_any = true,
                (b"asc", ..) => self.order = Some(Direction::Ascending),
                (b"desc", ..) => self.order = Some(Direction::Descending),
                (b"count", ..) => match args.integer()? {
                    count @ 1.. => self.count = Some(count as usize),
                    _ => return Err(CommandError::new("ERR COUNT must be > 0")),
                },
                (b"store" | b"storedist", ..) if may_store => {
                    self.destination = Some(args.bytes()?);
                    self.stores_distance = &*word == b"storedist";
                }
                _ if !is_search => return Err(CommandError::SYNTAX),
                (b"storedist", ..) if self.destination.is_some() => self.stores_distance = true,
                (b"frommember", ..) if self.is_from_member || self.centre.is_none() => {
                    self.parse_centre(args, true, source)?;
                }
                (b"fromlonlat", 2.., _) if !self.is_from_member => {
                    self.parse_centre(args, false, source)?;
                }
                (b"byradius", 2.., None | Some(Shape::Circle { .. })) => self.parse_circle(args)?,
                (b"bybox", 3.., None | Some(Shape::Box { .. })) => self.parse_box(args)?,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(())
    }

    fn parse_centre(&mut self, args: &mut Args, is_member: bool, source: Source) -> Result {
        self.is_from_member = is_member;
        self.centre = if is_member {
            let absent = CommandError::new("ERR could not decode requested zset member");
            let member = args.bytes()?;
            source.map(|set| set.score(member).ok_or(absent)).transpose()?.map(Place::of_score)
        } else {
            Some(parse_place(args)?)
        };
        Ok(())
    }

    fn parse_circle(&mut self, args: &mut Args) -> Result {
        let radius = args.float().or(Err(CommandError::new("ERR need numeric radius")))?;
        if radius < 0.0 {
            return Err(CommandError::new("ERR radius cannot be negative"));
        }
        (self.shape, self.metres_per_unit) = (Some(Shape::Circle { radius }), parse_unit(args)?);
        Ok(())
    }

    fn parse_box(&mut self, args: &mut Args) -> Result {
        let width = args.float().or(Err(CommandError::new("ERR need numeric width")))?;
        let height = args.float().or(Err(CommandError::new("ERR need numeric height")))?;
        if width < 0.0 || height < 0.0 {
            return Err(CommandError::new("ERR height or width cannot be negative"));
        }
        self.shape = Some(Shape::Box { width, height });
        self.metres_per_unit = parse_unit(args)?;
        Ok(())
    }

    fn check(&self, form: Form, name: &[u8]) -> Result {
        let is_search = matches!(form, Form::Search { .. });
        let lacks = |choice: &str| {
            let text = format!("ERR exactly one of {choice} can be specified for ");
            CommandError::quoting(&text, name, "")
        };
        Err(if self.destination.is_some() && self.details() > 0 {
            let what = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            CommandError::text(format!(
                "ERR {what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            ))
        } else if is_search && self.centre.is_none() && !self.is_from_member {
            lacks("FROMMEMBER or FROMLONLAT")
        } else if is_search && self.shape.is_none() {
            lacks("BYRADIUS and BYBOX")
        } else if self.takes_any && self.count.is_none() {
            CommandError::new("ERR the ANY argument requires COUNT argument")
        } else {
            return Ok(());
        })
    }
}

/// Where the key after the last `option` is, among the options that begin at `from`. The last of
/// them is the one that is written, and a key may itself be called `STORE`.
pub fn destination_position(request: &[&[u8]], from: usize, option: &str) -> Option<usize> {
    let (mut at, mut found) = (from, None);
    while at + 1 < request.len() {
        let is = |option: &str| request[at].eq_ignore_ascii_case(option.as_bytes());
        if is(option) {
            found = Some(at + 1);
        }
        at += if is("store") || is("storedist") { 2 } else { 1 };
    }
    found
}
