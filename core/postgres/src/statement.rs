//! Statements with their arguments, and the columns of their answers.

use std::collections::HashMap;

use bytes::Bytes;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Row};

use ackline_rules::delivery::rows::{Offset, Outline, Run, Token};
use ackline_rules::{Error, Result};

/// The function calls that a session has prepared, by their text.
pub type Prepared = HashMap<String, tokio_postgres::Statement>;

/// Unless prepared, it is sent unnamed and with its types: one round trip, and no session state.
pub struct Statement<'a> {
    text: String,
    is_call: bool,
    arguments: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
    /// The names of the last arguments.
    names: Vec<&'static str>,
}

impl<'a> Statement<'a> {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_call: false, arguments: Vec::new(), names: Vec::new() }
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

    /// Preparing spares the server parsing and planning each call: about a third of its work.
    pub fn is_worth_preparing(&self, prepared: &Prepared) -> bool {
        self.is_call && !prepared.contains_key(&self.text)
    }

    pub async fn prepare(
        &self,
        client: &Client,
        prepared: &mut Prepared,
    ) -> Result<(), tokio_postgres::Error> {
        let types: Vec<_> = self.arguments.iter().map(|(_, kind)| kind.clone()).collect();
        prepared.insert(self.text.clone(), client.prepare_typed(&self.full_text(), &types).await?);
        Ok(())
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
        let places: Vec<_> = (0..self.arguments.len()).map(place).collect();
        format!("{}({})", self.text, places.join(","))
    }
}

pub trait Argument: ToSql + Send + Sync {
    const TYPE: Type;
}

macro_rules! arguments {
    ($($rust:ty => $sql:ident,)*) => {
        $(impl Argument for $rust {
            const TYPE: Type = Type::$sql;
        })*
    };
}

arguments! {
    bool => BOOL,
    i32 => INT4,
    Option<i32> => INT4,
    i64 => INT8,
    Option<i64> => INT8,
    &str => TEXT,
    &[u8] => BYTEA,
    Vec<bool> => BOOL_ARRAY,
    Vec<i32> => INT4_ARRAY,
    Vec<i64> => INT8_ARRAY,
    Vec<&str> => TEXT_ARRAY,
    Vec<String> => TEXT_ARRAY,
    Vec<&[u8]> => BYTEA_ARRAY,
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

/// An aggregate of no rows is null.
pub fn list<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<Vec<T>> {
    Ok(column::<Option<Vec<T>>>(row, index)?.unwrap_or_default())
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

pub fn run(token: i64, first: i64, open: &str, due: i64, holder: &str) -> Run {
    let byte = |digits: &[u8]| digits.iter().rfold(0, |byte, digit| byte << 1 | digit & 1);
    let open = open.as_bytes().chunks(8).map(byte).collect();
    Run {
        token: Token::from_bits(token as u64),
        first: first as Offset,
        open,
        due,
        holder: holder.to_owned(),
    }
}

/// A run's members as the text of a bit string.
pub fn open_bits(run: &Run) -> String {
    let digits = |&byte: &u8| (0..8).map(move |bit| char::from(b'0' + (byte >> bit & 1)));
    run.open.iter().flat_map(digits).collect()
}
