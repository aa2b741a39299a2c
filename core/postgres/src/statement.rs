//! Statements with their arguments, and the columns of their answers.

use std::collections::HashMap;

use bytes::Bytes;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Row};

use crate::values::{Bits, Uuid};
use ackline_rules::delivery::rows::{Chunk, Offset, Outline};
use ackline_rules::{Error, Result};

/// The function calls that a session has prepared, by their text.
pub type Prepared = HashMap<String, tokio_postgres::Statement>;

/// Unless prepared, it is sent unnamed and with its types: one round trip, and no session state.
pub struct Statement<'a> {
    text: String,
    is_call: bool,
    arguments: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
    /// How many of them `text` already has places for.
    placed: usize,
    /// The names of the last arguments.
    names: Vec<&'static str>,
}

impl<'a> Statement<'a> {
    pub fn new(text: impl Into<String>) -> Self {
        let (arguments, names) = (Vec::new(), Vec::new());
        Self { text: text.into(), is_call: false, arguments, placed: 0, names }
    }

    /// `text` ends with the name of a function, whose arguments follow.
    pub fn call(text: String) -> Self {
        Self { is_call: true, ..Self::new(text) }
    }

    pub fn arg<T: Argument + 'a>(mut self, value: T) -> Self {
        self.arguments.push((Box::new(value), T::TYPE));
        self
    }

    /// Passes an argument by its name. Only named ones may follow it.
    pub fn named<T: Argument + 'a>(mut self, name: &'static str, value: T) -> Self {
        self.names.push(name);
        self.arg(value)
    }

    /// Adds an array of one field of each item.
    pub fn each<I, T>(self, items: impl IntoIterator<Item = I>, field: impl FnMut(I) -> T) -> Self
    where
        Vec<T>: Argument + 'a,
    {
        self.arg(items.into_iter().map(field).collect::<Vec<T>>())
    }

    /// Joins two calls of functions that answer true or false. `next` runs only after a true.
    pub fn and(mut self, next: Self) -> Self {
        let text = self.full_text() + &next.text.replacen("SELECT", " AND", 1);
        let placed = self.arguments.len();
        self.arguments.extend(next.arguments);
        Self { text, placed, arguments: self.arguments, ..next }
    }

    /// Preparing spares the server parsing and planning each call: about a third of its work.
    pub fn is_worth_preparing(&self, prepared: &Prepared) -> bool {
        self.is_call && !prepared.contains_key(&self.text)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.text == other.text
    }

    /// Answers with an item for [`Prepared`].
    pub async fn prepare(
        &self,
        client: &Client,
    ) -> Result<(String, tokio_postgres::Statement), tokio_postgres::Error> {
        let types: Vec<_> = self.arguments.iter().map(|(_, kind)| kind.clone()).collect();
        Ok((self.text.clone(), client.prepare_typed(&self.full_text(), &types).await?))
    }

    pub async fn send(
        &self,
        client: &Client,
        prepared: &Prepared,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let typed = self
            .arguments
            .iter()
            .map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
        let typed: Vec<_> = typed.collect();
        match prepared.get(&self.text) {
            Some(statement) => {
                let values: Vec<_> = typed.iter().map(|&(value, _)| value).collect();
                client.query(statement, &values).await
            }
            None => client.query_typed(&self.full_text(), &typed).await,
        }
    }

    fn full_text(&self) -> String {
        if !self.is_call {
            return self.text.clone();
        }
        let unnamed = self.arguments.len() - self.names.len();
        let place = |index: usize| match index.checked_sub(unnamed) {
            Some(named) => format!("{}=>${}", self.names[named], index + 1),
            None => format!("${}", index + 1),
        };
        let places: Vec<_> = (self.placed..self.arguments.len()).map(place).collect();
        format!("{}({})", self.text, places.join(","))
    }
}

pub trait Argument: ToSql + Send + Sync {
    const TYPE: Type;
}

/// A type that also comes as null, and in arrays.
pub trait Scalar: ToSql + Send + Sync {
    const TYPE: Type;
    const ARRAY: Type;
}

macro_rules! scalars {
    ($($rust:ty => $sql:ident $array:ident,)*) => {
        $(impl Scalar for $rust {
            const TYPE: Type = Type::$sql;
            const ARRAY: Type = Type::$array;
        })*
    };
}

scalars! {
    bool => BOOL BOOL_ARRAY,
    i32 => INT4 INT4_ARRAY,
    i64 => INT8 INT8_ARRAY,
    &str => TEXT TEXT_ARRAY,
    &[u8] => BYTEA BYTEA_ARRAY,
    Bits<'_> => VARBIT VARBIT_ARRAY,
    Uuid => UUID UUID_ARRAY,
}

impl<T: Scalar> Scalar for Option<T> {
    const TYPE: Type = T::TYPE;
    const ARRAY: Type = T::ARRAY;
}

impl<T: Scalar> Argument for T {
    const TYPE: Type = <T as Scalar>::TYPE;
}

impl<T: Scalar> Argument for Vec<T> {
    const TYPE: Type = T::ARRAY;
}

/// Offsets and tokens always fit. A larger bound or limit means "no end".
pub fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn only(rows: &[Row]) -> Result<&Row> {
    rows.first().ok_or_else(|| Error::damaged("schema"))
}

pub fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|_| Error::damaged("schema"))
}

pub fn offset(row: &Row, index: usize) -> Result<Offset> {
    Ok(column::<i64>(row, index)? as Offset)
}

pub fn bytes(row: &Row, index: usize) -> Result<Bytes> {
    column(row, index).map(Bytes::copy_from_slice)
}

pub fn optional_bytes(row: &Row, index: usize) -> Result<Option<Bytes>> {
    Ok(column::<Option<&[u8]>>(row, index)?.map(Bytes::copy_from_slice))
}

/// Every answer about chunks starts with these four columns.
pub fn outline(row: &Row) -> Result<Outline> {
    Ok(Outline {
        first: offset(row, 0)?,
        last: offset(row, 1)?,
        count: column::<i32>(row, 2)? as u32,
        published_at: column(row, 3)?,
    })
}

/// For an answer whose fifth column is the body.
pub fn chunks(rows: &[Row]) -> Result<Vec<Chunk>> {
    rows.iter().map(|row| Ok(Chunk { outline: outline(row)?, body: bytes(row, 4)? })).collect()
}
