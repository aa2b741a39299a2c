//! A list of results: aligned columns, or one JSON object per line.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{Output, json, print, safe};
use crate::failure::Result;

const WIDEST_CELL: usize = 255;

pub struct Table<const COLUMNS: usize> {
    output: Output,
    /// The headings come first.
    rows: Vec<Row<COLUMNS>>,
    /// For each column, the cell that says nothing.
    blanks: [Option<&'static str>; COLUMNS],
}

struct Row<const COLUMNS: usize> {
    cells: [String; COLUMNS],
    /// Whole lines, already escaped.
    below: String,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(output: Output, headings: [&str; COLUMNS]) -> Self {
        let headings = Row { cells: headings.map(str::to_owned), below: String::new() };
        Self { output, rows: vec![headings], blanks: [None; COLUMNS] }
    }

    /// Leaves out each column with one of these headings, if all its cells have the text beside it.
    pub fn hiding(mut self, blanks: &[(&str, &'static str)]) -> Self {
        let blank = |heading: &String| Some(blanks.iter().find(|(it, _)| it == heading)?.1);
        self.blanks = self.rows[0].cells.each_ref().map(blank);
        self
    }

    pub fn push(&mut self, cells: [String; COLUMNS], json: Value) -> Result {
        if self.output.json {
            return print(json::line(&json).as_bytes());
        }
        let cells = cells.map(|cell| safe::preview(cell.as_bytes(), WIDEST_CELL));
        self.rows.push(Row { cells, below: String::new() });
        Ok(())
    }

    /// Shows text under the last row. Its lines are indented, so that none can pass for a row.
    pub fn add_below(&mut self, text: Option<&str>) {
        if let [_, .., last] = &mut self.rows[..] {
            let line = |line: &str| format!("    {}\n", safe::escape(&line.replace('\t', "    ")));
            last.below.extend(text.unwrap_or_default().lines().map(line));
        }
    }

    pub fn finish(self, if_empty: &str) -> Result {
        if self.rows.len() == 1 {
            self.output.note(if_empty);
            return Ok(());
        }
        let cells = |column: usize| self.rows.iter().map(move |row| row.cells[column].as_str());
        let widths: Vec<_> = (0..COLUMNS)
            .filter(|&column| cells(column).skip(1).any(|cell| Some(cell) != self.blanks[column]))
            .map(|column| (column, cells(column).map(str::width).max().unwrap_or(0)))
            .collect();
        let line = |Row { cells, below }: &Row<COLUMNS>| {
            let pad = |&(column, width): &(usize, usize)| {
                cells[column].clone() + &" ".repeat(width + 2 - cells[column].width())
            };
            widths.iter().map(pad).collect::<String>().trim_end().to_owned() + "\n" + below
        };
        print(self.rows.iter().map(line).collect::<String>().as_bytes())
    }
}
