//! Distances, and the circle or box that is searched.
//!
//! A search reads the cell of the centre and those around it that the shape may reach, at a depth
//! where a cell is about as large as the shape. Depth and order are Redis's, since they decide the
//! order of an unsorted reply and what `ANY` finds. Most places in those cells lie outside the
//! shape, and a bound that needs no trigonometry turns them away.

use std::f64::consts::PI;

use smallvec::SmallVec;

use super::grid::{Cell, DEPTH_MAX, Place};

const EARTH_RADIUS_METRES: f64 = 6_372_797.560_856;
const HALF_EQUATOR_METRES: f64 = 20_037_726.37;
const RADIANS_PER_DEGREE: f64 = PI / 180.0;
/// Keeps rounding from making the quick bound turn away a place on the shape's edge.
const SLACK_METRES: f64 = 0.001;

/// In the request's unit.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

/// A place with what every distance from it needs.
#[derive(Clone, Copy)]
pub struct Origin {
    place: Place,
    cosine: f64,
}

/// The terms of the haversine formula that tell how far east or west a place lies.
struct Eastward {
    half_sine: f64,
    /// Of its latitude.
    cosine: f64,
}

fn radians(degrees: f64) -> f64 {
    degrees * RADIANS_PER_DEGREE
}

fn metres_of(haversine: f64) -> f64 {
    2.0 * EARTH_RADIUS_METRES * haversine.min(1.0).sqrt().asin()
}

/// At most the haversine of an angle of up to half a turn, and close to it for a small one.
#[inline]
fn haversine_floor(angle: f64) -> f64 {
    let square = angle * angle / 4.0;
    square * (1.0 - square * (1.0 / 3.0))
}

/// More than the haversine of a distance.
#[inline]
fn haversine_ceiling(metres: f64) -> f64 {
    ((metres + SLACK_METRES) * (0.5 / EARTH_RADIUS_METRES)).powi(2)
}

impl Origin {
    pub fn new(place: Place) -> Self {
        Self { place, cosine: radians(place.latitude).cos() }
    }

    pub fn metres_to(self, place: Place) -> f64 {
        self.metres_given(place, &self.eastward(place))
    }

    #[inline]
    fn northward(self, place: Place) -> f64 {
        radians(place.latitude) - radians(self.place.latitude)
    }

    #[inline]
    fn eastward(self, place: Place) -> Eastward {
        let angle = radians(place.longitude) - radians(self.place.longitude);
        Eastward { half_sine: (angle / 2.0).sin(), cosine: radians(place.latitude).cos() }
    }

    #[inline]
    fn metres_given(self, place: Place, &Eastward { half_sine, cosine }: &Eastward) -> f64 {
        if half_sine == 0.0 {
            return EARTH_RADIUS_METRES * self.northward(place).abs();
        }
        let north = (self.northward(place) / 2.0).sin();
        metres_of(north * north + self.cosine * cosine * half_sine * half_sine)
    }
}

/// A shape at a place. Its lengths are in metres from the centre.
pub struct Area {
    centre: Origin,
    is_circle: bool,
    half_width: f64,
    half_height: f64,
    farthest: f64,
    /// Places beyond this distance are of no interest.
    horizon: f64,
    /// How many degrees it reaches each way.
    reach: Place,
    /// The cosine of its latitude nearest a pole.
    least_cosine: f64,
}

impl Area {
    pub fn new(centre: Place, shape: Shape, metres_per_unit: f64) -> Self {
        let [half_width, half_height, farthest] = match shape {
            Shape::Circle { radius } => [radius; 3],
            Shape::Box { width, height } => {
                let (east, north) = (width / 2.0, height / 2.0);
                [east, north, (east * east + north * north).sqrt()]
            }
        }
        .map(|length| length * metres_per_unit);
        let latitude = half_height / EARTH_RADIUS_METRES / RADIANS_PER_DEGREE;
        let poleward = centre.latitude.abs() + latitude;
        let cosine = radians(poleward).cos();
        let longitude = half_width / EARTH_RADIUS_METRES / cosine / RADIANS_PER_DEGREE;
        let is_circle = matches!(shape, Shape::Circle { .. });
        Self {
            centre: Origin::new(centre),
            is_circle,
            half_width,
            half_height,
            farthest,
            horizon: if is_circle { farthest } else { f64::INFINITY },
            reach: Place { longitude, latitude },
            least_cosine: if poleward < 90.0 { cosine } else { 0.0 },
        }
    }

    /// Lets `metres_to` turn away places that are farther than this.
    pub fn narrow_to(&mut self, metres: f64) {
        self.horizon = metres;
    }

    /// The distance from the centre to a place that is inside.
    #[inline]
    pub fn metres_to(&self, place: Place) -> Option<f64> {
        if self.is_far_from(place) { None } else { self.exact_metres_to(place) }
    }

    #[inline]
    fn is_far_from(&self, place: Place) -> bool {
        let north = self.centre.northward(place).abs();
        let east = (place.longitude - self.centre.place.longitude).abs();
        let east = haversine_floor(radians(east.min(360.0 - east))) * self.least_cosine;
        (haversine_floor(north) + east * self.centre.cosine > haversine_ceiling(self.horizon))
            | (!self.is_circle & (east * self.least_cosine > haversine_ceiling(self.half_width)))
            | (EARTH_RADIUS_METRES * north > self.half_height + SLACK_METRES)
    }

    pub(super) fn exact_metres_to(&self, place: Place) -> Option<f64> {
        let eastward = self.centre.eastward(place);
        let metres = self.centre.metres_given(place, &eastward);
        let Eastward { half_sine, cosine } = eastward;
        let is_inside = match self.is_circle {
            true => metres <= self.half_width,
            // A box's width is measured at the place's own latitude.
            false => {
                EARTH_RADIUS_METRES * self.centre.northward(place).abs() <= self.half_height
                    && metres_of(cosine * cosine * half_sine * half_sine) <= self.half_width
            }
        };
        is_inside.then_some(metres)
    }

    /// The cells to read, in order.
    pub fn cells(&self) -> SmallVec<[Cell; 9]> {
        const STEPS: [(i32, i32); 9] =
            [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];
        let (Place { longitude, latitude }, reach) = (self.centre.place, self.reach);
        let (west, east) = (longitude - reach.longitude, longitude + reach.longitude);
        let (south, north) = (latitude - reach.latitude, latitude + reach.latitude);
        let mut depth = self.estimated_depth();
        let mut middle = Cell::around(self.centre.place, depth);
        let (lowest, highest) = (middle.moved(-1, -1), middle.moved(1, 1));
        let falls_short = lowest.longitudes().start > west
            || lowest.latitudes().start > south
            || highest.longitudes().end < east
            || highest.latitudes().end < north;
        if falls_short && depth > 1 {
            depth -= 1;
            middle = Cell::around(self.centre.place, depth);
        }
        let (across, up) = (middle.longitudes(), middle.latitudes());
        // By step, from -1: whether the middle cell covers that side by itself.
        let spares_column = [across.start < west, false, across.end > east];
        let spares_row = [up.start < south, false, up.end > north];
        let mut cells = SmallVec::new();
        for (east, north) in STEPS {
            let is_spared = spares_column[(east + 1) as usize] || spares_row[(north + 1) as usize];
            let cell = middle.moved(east, north);
            if (depth == 1 || !is_spared) && cells.last() != Some(&cell) {
                cells.push(cell);
            }
        }
        cells
    }

    fn estimated_depth(&self) -> u32 {
        let is_short =
            |doublings: &u32| self.farthest * f64::from(1 << doublings) < HALF_EQUATOR_METRES;
        let doublings = (0..DEPTH_MAX + 3).take_while(is_short).count();
        // Cells narrow toward the poles.
        let poleward = [66.0, 80.0].iter().filter(|&&it| self.centre.place.latitude.abs() > it);
        (doublings.saturating_sub(1 + poleward.count()) as u32).clamp(1, DEPTH_MAX)
    }
}
