//! The Python interpreter, Monty. Nothing outside this module knows its interface.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::Write;
use std::time::{Duration, Instant};

use monty::MontyRun;
use monty_types::{
    CompileOptions, ExcType, MontyException, MontyObject, PrintWriter, PrintWriterCallback, ResourceLimits,
    ResourceTracker,
};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::ser::{Error as _, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::protocol::Failure;
use crate::script::error::clip;
use crate::script::json::{MAX_DEPTH, TOO_DEEP, TOO_LARGE};
use crate::script::selection::ROOTS;

/// The modules that an expression can name without importing them.
pub const MODULES: [&str; 9] =
    ["base64", "collections", "datetime", "functools", "itertools", "json", "math", "re", "unicodedata"];

/// Monty has no public list of these.
const TYPES: &str = "bool bytes dict float frozenset int iter list object property range set slice str tuple type";

/// The most source, in bytes, whose compiled form is kept. Each program counts as at least a kilobyte.
const CACHE_SIZE: usize = 1 << 20;
/// A run this long may have had a large heap.
const LONG_RUN: Duration = Duration::from_millis(2);
const MAX_MESSAGE_CHARS: usize = 500;
/// The most calls in a traceback.
const MAX_FRAMES: usize = 8;
const MAX_PRINTED: usize = 64 << 10;

pub fn is_builtin(name: &str) -> bool {
    TYPES.split(' ').any(|known| known == name)
        || MontyObject::builtin_function_from_name(name).is_some()
        || name.parse::<ExcType>().is_ok()
}

/// A program's variables, in the order of [`ROOTS`].
pub struct Variables(Vec<MontyObject>);

impl Variables {
    /// Reads them from a JSON object. Those that it lacks are `None`.
    pub fn parse(json: &[u8]) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Roots {
            input: Option<Incoming>,
            nodes: Option<Incoming>,
            run: Option<Incoming>,
            state: Option<Incoming>,
        }
        let Roots { input, nodes, run, state } = serde_json::from_slice(json).map_err(unreadable)?;
        Ok(Self([input, nodes, run, state].map(|root| root.map_or(MontyObject::None, |root| root.0)).into()))
    }

    /// Reads the only variable of a user's program.
    pub fn one(json: &[u8]) -> Result<Self, Failure> {
        serde_json::from_slice(json).map(|Incoming(input)| Self(vec![input])).map_err(unreadable)
    }
}

fn unreadable(error: serde_json::Error) -> Failure {
    Failure::Other(format!("Python cannot read the data: {error}"))
}

/// Runs programs, each on a heap of its own. Only their compiled code outlives a run.
#[derive(Default)]
pub struct Interpreter {
    programs: HashMap<String, MontyRun>,
    cached: usize,
}

impl Interpreter {
    /// Gives the value of a program's last expression.
    pub fn run(&mut self, program: &str, variables: Variables, memory: usize) -> Result<Output, Failure> {
        let limits = ResourceTracker::new(ResourceLimits::default().max_memory(memory));
        let compiled = match self.programs.get(program) {
            Some(compiled) => compiled,
            None => self.compile(program)?,
        };
        let start = Instant::now();
        let result = compiled.run(variables.0, limits, PrintWriter::Disabled);
        // A compiled program starts each run with as large a heap as it has ever had.
        if start.elapsed() > LONG_RUN {
            self.programs.remove(program);
        }
        result.map(Output).map_err(failure)
    }

    fn compile(&mut self, program: &str) -> Result<&MontyRun, Failure> {
        let names = ROOTS.map(str::to_owned).into();
        let compiled = MontyRun::new(program.into(), "script", names, CompileOptions::default()).map_err(failure)?;
        if self.cached > CACHE_SIZE {
            *self = Self::default();
        }
        self.cached += program.len().max(1 << 10);
        Ok(self.programs.entry(program.into()).or_insert(compiled))
    }
}

fn failure(exception: MontyException) -> Failure {
    let message = clip(exception.message().unwrap_or(""), MAX_MESSAGE_CHARS);
    match exception.exc_type() {
        ExcType::KeyError => Failure::MissingKey(message.into()),
        ExcType::MemoryError => Failure::OutOfMemory,
        ExcType::NotImplementedError if message.contains("standard execution") => {
            Failure::Other("Python has no files, network, environment or clock here".into())
        }
        kind if message.is_empty() => Failure::Other(kind.to_string()),
        kind => Failure::Other(format!("{kind}: {message}")),
    }
}

/// Runs a user's program within so much memory and time, and gives its `RESULT`.
pub fn run_program(
    source: &str,
    input: Variables,
    (memory, time): (usize, Duration),
    printed: &mut String,
) -> Result<Output, Failure> {
    let limits = ResourceTracker::new(ResourceLimits::default().max_memory(memory).max_duration(time));
    // Nothing goes before the source, so that line numbers are the user's.
    let program =
        MontyRun::new(format!("{source}\n\nRESULT"), "source", vec!["INPUT".into()], CompileOptions::default());
    let (mut printer, start) = (Printer { text: printed, is_full: false }, Instant::now());
    let result = program.and_then(|program| program.run(input.0, limits, PrintWriter::Callback(&mut printer)));
    result.map(Output).map_err(|exception| {
        let frames = exception.traceback();
        if frames.last().is_some_and(|frame| frame.start.line as usize > source.lines().count() + 1) {
            return Failure::Other("the program ended without setting `RESULT`".into());
        }
        let places = frames.iter().rev().take(MAX_FRAMES).map(|frame| match frame.frame_name.as_deref() {
            None | Some("<module>") => format!("line {}", frame.start.line),
            Some(function) => format!("line {} in {function}", frame.start.line),
        });
        let places = places.collect::<Vec<_>>().join(", called from ");
        match failure(exception.clone()) {
            _ if exception.exc_type() == ExcType::TimeoutError && start.elapsed() >= time => Failure::OutOfTime(time),
            failure @ (Failure::Other(_) | Failure::MissingKey(_)) if !places.is_empty() => {
                Failure::Other(format!("{failure} ({places})"))
            }
            failure => failure,
        }
    })
}

/// Keeps the beginning of what a program prints.
struct Printer<'a> {
    text: &'a mut String,
    is_full: bool,
}

impl PrintWriterCallback for Printer<'_> {
    fn stdout_write(&mut self, output: Cow<'_, str>) -> Result<(), MontyException> {
        if !self.is_full {
            let fits = output.floor_char_boundary(MAX_PRINTED - self.text.len());
            self.text.push_str(&output[..fits]);
            self.is_full = fits < output.len();
            self.text.extend(self.is_full.then_some("\n… only the first 64 KiB that a program prints are kept"));
        }
        Ok(())
    }

    fn stdout_push(&mut self, end: char) -> Result<(), MontyException> {
        self.stdout_write((&*end.encode_utf8(&mut [0; 4])).into())
    }
}

/// What a program gave.
pub struct Output(MontyObject);

impl Output {
    /// Writes it as JSON. A writer that fails is taken to be full.
    pub fn write(&self, writer: impl Write) -> Result<(), Failure> {
        serde_json::to_writer(writer, &Outgoing { object: &self.0, depth: 0 })
            .map_err(|error| Failure::Other(if error.is_io() { TOO_LARGE.into() } else { error.to_string() }))
    }
}

struct Outgoing<'a> {
    object: &'a MontyObject,
    depth: usize,
}

impl Serialize for Outgoing<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use MontyObject as Py;
        let inner = |object| Outgoing { object, depth: self.depth + 1 };
        let refuse = |what: &str, hint: &str| {
            Err(S::Error::custom(format!("JSON cannot hold {}{hint}", clip(what, MAX_MESSAGE_CHARS))))
        };
        match self.object {
            Py::None => serializer.serialize_unit(),
            Py::Bool(truth) => serializer.serialize_bool(*truth),
            Py::Int(integer) => serializer.serialize_i64(*integer),
            Py::BigInt(integer) => match (i64::try_from(integer), u64::try_from(integer)) {
                (Ok(integer), _) => serializer.serialize_i64(integer),
                (_, Ok(integer)) => serializer.serialize_u64(integer),
                _ => refuse("an integer of more than 64 bits", ": use str() or float()"),
            },
            Py::Float(number) if number.is_finite() => serializer.serialize_f64(*number),
            Py::Float(_) => refuse(&format!("the number {}", self.object), ""),
            Py::String(text) => serializer.serialize_str(text),
            _ if self.depth == MAX_DEPTH => Err(S::Error::custom(TOO_DEEP)),
            Py::List(items) | Py::Tuple(items) | Py::Set(items) | Py::FrozenSet(items) => {
                serializer.collect_seq(items.iter().map(inner))
            }
            Py::NamedTuple { values, .. } => serializer.collect_seq(values.iter().map(inner)),
            Py::Dict(members) => {
                let mut map = serializer.serialize_map(Some(members.len()))?;
                for (key, value) in members {
                    match key {
                        Py::None => map.serialize_key("null")?,
                        Py::String(_) | Py::Int(_) | Py::BigInt(_) | Py::Float(_) | Py::Bool(_) => {
                            map.serialize_key(&inner(key))?;
                        }
                        _ => return refuse(&format!("a key of type {}", key.type_name()), ""),
                    }
                    map.serialize_value(&inner(value))?;
                }
                map.end()
            }
            Py::Bytes(_) => refuse("bytes", ": use .decode()"),
            Py::Date(_) | Py::DateTime(_) | Py::Time(_) => refuse("a date or a time", ": use .isoformat()"),
            Py::Cycle(..) => refuse("a value that contains itself", ""),
            Py::Repr(text) => refuse(text, ": use list() or str()"),
            other => refuse(&format!("a value of type {}", other.type_name()), ""),
        }
    }
}

/// Reads JSON straight into the interpreter's values.
struct Incoming(MontyObject);

impl<'de> Deserialize<'de> for Incoming {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyJson).map(Self)
    }
}

struct AnyJson;

impl<'de> Visitor<'de> for AnyJson {
    type Value = MontyObject;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<MontyObject, E> {
        Ok(MontyObject::None)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<MontyObject, E> {
        Ok(MontyObject::Bool(truth))
    }

    fn visit_i64<E>(self, integer: i64) -> Result<MontyObject, E> {
        Ok(MontyObject::Int(integer))
    }

    fn visit_u64<E>(self, integer: u64) -> Result<MontyObject, E> {
        Ok(i64::try_from(integer).map_or_else(|_| MontyObject::BigInt(integer.into()), MontyObject::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<MontyObject, E> {
        Ok(MontyObject::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<MontyObject, E> {
        Ok(MontyObject::String(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<MontyObject, A::Error> {
        let mut items = Vec::new();
        while let Some(Incoming(item)) = access.next_element()? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(MontyObject::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<MontyObject, A::Error> {
        let mut members = Vec::new();
        while let Some((Incoming(key), Incoming(value))) = access.next_entry()? {
            members.push((key, value));
        }
        members.shrink_to_fit();
        Ok(MontyObject::dict(members))
    }
}
