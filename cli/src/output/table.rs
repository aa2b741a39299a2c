//! A list of results: aligned columns, or one JSON object per line.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{Output, json, print, safe};
use crate::failure::Result;

const WIDEST_CELL: usize = 255;

pub struct Table<const COLUMNS: usize> {
    output: Output,
    /// The headings come first.
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(output: Output, headings: [&str; COLUMNS]) -> Self {
        Self { output, rows: vec![headings.map(str::to_owned)] }
    }

    pub fn push(&mut self, cells: [String; COLUMNS], json: Value) -> Result {
        if self.output.json {
            return print(json::line(&json).as_bytes());
        }
        self.rows.push(cells.map(|cell| safe::preview(cell.as_bytes(), WIDEST_CELL)));
        Ok(())
    }

    pub fn finish(self, if_empty: &str) -> Result {
        if self.rows.len() == 1 {
            self.output.note(if_empty);
            return Ok(());
        }
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0)
        });
        let line = |row: &[String; COLUMNS]| {
            let pad = |(cell, width): (&String, usize)| {
                cell.clone() + &" ".repeat(width + 2 - cell.width())
            };
            row.iter().zip(widths).map(pad).collect::<String>().trim_end().to_owned() + "\n"
        };
        print(self.rows.iter().map(line).collect::<String>().as_bytes())
    }
}
