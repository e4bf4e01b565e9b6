//! One setting's declaration, and how that of a field becomes that of the struct around it.

/// How a value is read, printed and described. A refusal's text is the one that Redis gives in
/// `CONFIG SET`.
pub trait Kind<T>: Send + Sync {
    fn set(&self, target: &mut T, value: &[u8]) -> Result<(), String>;

    /// As `set`, for a line of a file or of the command line.
    fn set_from_line(&self, target: &mut T, value: &[u8]) -> Result<(), String> {
        self.set(target, value)
    }

    /// The value as `CONFIG GET` gives it.
    fn get(&self, target: &T) -> Vec<u8>;

    /// The value as `CONFIG REWRITE` saves it.
    fn saved(&self, target: &T) -> Vec<u8> {
        self.get(target)
    }

    /// The values that are accepted, for people.
    fn describe(&self) -> String;

    /// Whether the value is several words with spaces between them.
    fn is_list(&self) -> bool {
        false
    }

    /// Whether what `set` refuses is valid in Redis, so that a later value may still override it.
    fn is_pinned(&self) -> bool {
        false
    }
}

/// A setting whose value is kept in a `T`.
pub struct Setting<T> {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    pub kind: Box<dyn Kind<T>>,
    /// Whether `CONFIG SET` may change it.
    pub live: bool,
    pub help: &'static str,
    /// Describes a default that depends on the machine.
    pub default_rule: Option<&'static str>,
}

/// A setting that `CONFIG SET` may change.
pub fn live<T>(name: &'static str, kind: impl Kind<T> + 'static) -> Setting<T> {
    Setting { name, alias: None, kind: Box::new(kind), live: true, help: "", default_rule: None }
}

/// A setting that only start-up may give.
pub fn at_start<T>(name: &'static str, kind: impl Kind<T> + 'static) -> Setting<T> {
    Setting { live: false, ..live(name, kind) }
}

impl<T: 'static> Setting<T> {
    pub fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub fn default_rule(self, rule: &'static str) -> Self {
        Self { default_rule: Some(rule), ..self }
    }

    /// Follows each change with a step on the struct that has the field.
    pub fn then<S>(self, step: fn(&mut S)) -> Followed<S, T> {
        Followed(self, step)
    }

    /// For a kind that works on the whole struct, not on the one field.
    pub fn of_whole(self) -> OfWhole<T> {
        OfWhole(self)
    }

    fn within<S: 'static>(self, field: Field<S, T>, step: fn(&mut S)) -> Setting<S> {
        let Self { name, alias, kind, live, help, default_rule } = self;
        let kind = Box::new(Within { field, kind, step });
        Setting { name, alias, kind, live, help, default_rule }
    }
}

/// Where an `S` keeps a `T`.
pub struct Field<S, T> {
    pub read: fn(&S) -> &T,
    pub write: fn(&mut S) -> &mut T,
}

/// What may follow `=>` in [`settings!`](crate::settings).
pub trait Declaration<S, T> {
    fn declare(self, field: Field<S, T>, help: &'static str) -> Vec<Setting<S>>;
}

pub struct Followed<S, T>(Setting<T>, fn(&mut S));

pub struct OfWhole<S>(Setting<S>);

impl<S: 'static, T: 'static> Declaration<S, T> for Setting<T> {
    fn declare(self, field: Field<S, T>, help: &'static str) -> Vec<Setting<S>> {
        self.then(|_| {}).declare(field, help)
    }
}

impl<S: 'static, T: 'static> Declaration<S, T> for Followed<S, T> {
    fn declare(self, field: Field<S, T>, help: &'static str) -> Vec<Setting<S>> {
        vec![self.0.help(help).within(field, self.1)]
    }
}

impl<S: 'static, T> Declaration<S, T> for OfWhole<S> {
    fn declare(self, _: Field<S, T>, help: &'static str) -> Vec<Setting<S>> {
        vec![self.0.help(help)]
    }
}

/// A field that is a group of settings itself.
impl<S: 'static, T: 'static> Declaration<S, T> for Vec<Setting<T>> {
    fn declare(self, Field { read, write }: Field<S, T>, _: &'static str) -> Vec<Setting<S>> {
        self.into_iter().map(|setting| setting.within(Field { read, write }, |_| {})).collect()
    }
}

struct Within<S, T> {
    field: Field<S, T>,
    kind: Box<dyn Kind<T>>,
    step: fn(&mut S),
}

impl<S, T> Kind<S> for Within<S, T> {
    fn set(&self, whole: &mut S, value: &[u8]) -> Result<(), String> {
        self.kind.set((self.field.write)(whole), value).map(|()| (self.step)(whole))
    }

    fn set_from_line(&self, whole: &mut S, value: &[u8]) -> Result<(), String> {
        self.kind.set_from_line((self.field.write)(whole), value).map(|()| (self.step)(whole))
    }

    fn get(&self, whole: &S) -> Vec<u8> {
        self.kind.get((self.field.read)(whole))
    }

    fn saved(&self, whole: &S) -> Vec<u8> {
        self.kind.saved((self.field.read)(whole))
    }

    fn describe(&self) -> String {
        self.kind.describe()
    }

    fn is_list(&self) -> bool {
        self.kind.is_list()
    }

    fn is_pinned(&self) -> bool {
        self.kind.is_pinned()
    }
}
