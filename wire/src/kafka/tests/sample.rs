//! Random values for every type of field. The `messages!` macro extends this to every struct.

use bytes::Bytes;
use fastrand::Rng;

use crate::kafka::{Double, ErrorCode, Nullable, Records, Str};
use crate::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp, TopicId};

pub(in crate::kafka) trait Sample: Sized + PartialEq {
    fn sample(source: &mut Source, nullable: bool) -> Self;

    /// The names and values that the kafka-protocol crate's `Debug` would show for the same data.
    fn describe(&self) -> String;
}

pub(in crate::kafka) struct Source {
    pub version: i16,
    pub random: Rng,
    /// No field keeps its default and no array is empty, so that every field is sent.
    full: bool,
}

impl Source {
    pub fn full(version: i16) -> Self {
        Self {
            full: true,
            ..Self::mixed(version, 0)
        }
    }

    pub fn mixed(version: i16, seed: u64) -> Self {
        Self {
            version,
            random: Rng::with_seed(seed),
            full: false,
        }
    }

    pub fn message<T: Sample>(&mut self) -> T {
        T::sample(self, false)
    }

    /// Gives `field` another value, except sometimes in a mixed sample.
    pub fn fill<T: Sample>(&mut self, field: &mut T, nullable: bool) {
        if !self.rarely() {
            let mut values = std::iter::repeat_with(|| T::sample(self, nullable));
            *field = values.find(|value| value != field).unwrap();
        }
    }

    fn rarely(&mut self) -> bool {
        !self.full && self.random.u8(..5) == 0
    }

    /// Sometimes long enough for its length to take a second byte.
    fn length(&mut self) -> usize {
        match (self.rarely(), self.rarely()) {
            (true, true) => self.random.usize(120..140),
            (true, false) => 0,
            (false, _) => self.random.usize(1..8),
        }
    }
}

macro_rules! scalars {
    ($($type:ty = $method:ident($($range:tt)?);)*) => {$(
        impl Sample for $type {
            fn sample(source: &mut Source, _: bool) -> Self {
                source.random.$method($($range)?)
            }

            fn describe(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
scalars! {
    bool = bool();
    i8 = i8(..);
    i16 = i16(..);
    i32 = i32(..);
    i64 = i64(..);
}

macro_rules! newtypes {
    ($($type:ty),*) => {$(
        impl Sample for $type {
            fn sample(source: &mut Source, _: bool) -> Self {
                Self(source.message())
            }

            fn describe(&self) -> String {
                self.0.describe()
            }
        }
    )*};
}
newtypes!(
    ErrorCode,
    LeaderEpoch,
    Offset,
    ProducerEpoch,
    ProducerId,
    Timestamp,
    TopicId
);

impl Sample for Double {
    fn sample(source: &mut Source, _: bool) -> Self {
        (source.random.f64() * 1e9).into()
    }

    fn describe(&self) -> String {
        format!("{:?}", f64::from(*self))
    }
}

impl Sample for [u8; 16] {
    fn sample(source: &mut Source, _: bool) -> Self {
        source.random.u128(..).to_be_bytes()
    }

    fn describe(&self) -> String {
        let mut text = TopicId(*self).to_string();
        for position in [8, 13, 18, 23] {
            text.insert(position, '-');
        }
        text
    }
}

impl Sample for Str {
    fn sample(source: &mut Source, _: bool) -> Self {
        let letters =
            (0..source.length()).map(|_| source.random.choice(['a', 'Z', '7', 'é', '木']));
        letters.flatten().collect::<String>().into()
    }

    fn describe(&self) -> String {
        format!("{self:?}")
    }
}

impl Sample for Bytes {
    fn sample(source: &mut Source, _: bool) -> Self {
        (0..source.length()).map(|_| source.random.u8(..)).collect()
    }

    fn describe(&self) -> String {
        format!("{self:?}")
    }
}

impl Sample for Records {
    fn sample(source: &mut Source, _: bool) -> Self {
        Self::Bytes(source.message())
    }

    fn describe(&self) -> String {
        format!("{:?}", self.clone().into_bytes().unwrap())
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(source: &mut Source, _: bool) -> Self {
        let count = source.random.usize(usize::from(source.full)..4);
        (0..count).map(|_| source.message()).collect()
    }

    fn describe(&self) -> String {
        let elements: Vec<_> = self.iter().map(T::describe).collect();
        format!("[{}]", elements.join(", "))
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(source: &mut Source, nullable: bool) -> Self {
        (!(nullable && source.rarely())).then(|| source.message())
    }

    fn describe(&self) -> String {
        self.as_ref().map_or("None".into(), T::describe)
    }
}

impl<T: Sample> Sample for Nullable<T> {
    fn sample(source: &mut Source, _: bool) -> Self {
        Self(Sample::sample(source, true))
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}
