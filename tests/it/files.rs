//! Files as people really save them give the clean file's result, or a message that names the cause.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, IntervalUnit, TimeUnit};
use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::support::{Scratch, WARD_ROLES, ward_csv};

const STAY: usize = 1;
const TIME: usize = 2;
const LACTATE: usize = 5;
const DRUG: usize = 7;

fn inspect(scratch: &Scratch, name: &str) -> Value {
    scratch.json(&format!("inspect '{name}' {WARD_ROLES}"))
}

/// A scratch folder with the clean file, and a hash of all that the models see of it.
fn clean() -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write("clean.csv", ward_csv());
    let checksum = inspect(&scratch, "clean.csv")["checksum"].as_str().unwrap().to_owned();
    (scratch, checksum)
}

/// The clean file with each cell of one column rewritten.
fn with_cells(column: usize, rewrite: impl Fn(&str) -> String) -> String {
    let text = ward_csv();
    let (header, body) = text.split_once('\n').unwrap();
    let cell = |(index, cell): (usize, &str)| if index == column { rewrite(cell) } else { cell.to_owned() };
    format!("{header}\n{}\n", body.lines().map(|line| line.split(',').enumerate().map(cell).join(",")).join("\n"))
}

fn parquet(batch: &RecordBatch, codec: Compression) -> Vec<u8> {
    let properties = WriterProperties::builder().set_compression(codec).set_max_row_group_row_count(Some(100));
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn with_column(batch: &RecordBatch, column: usize, array: ArrayRef) -> RecordBatch {
    let mut columns = batch.columns().to_vec();
    columns[column] = array;
    RecordBatch::try_from_iter(batch.schema().fields().iter().map(|field| field.name()).zip(columns)).unwrap()
}

#[test]
fn text_in_any_dialect_reads_the_same() {
    let ((scratch, checksum), text) = (clean(), ward_csv());
    let (header, body) = text.split_once('\n').unwrap();
    let lines = |rewrite: &dyn Fn((usize, &str)) -> String| text.lines().enumerate().map(rewrite).join("\n");
    let missing_as = |mark: &str| with_cells(LACTATE, |cell| if cell.is_empty() { mark } else { cell }.to_owned());
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let with_note = lines(&|(_, line)| format!("{line},température élevée à 39 °C"));
    let mut variants: Vec<(&str, Vec<u8>)> = vec![
        ("German Excel", format!("\u{feff}{}", text.replace(',', ";").replace('.', ",").replace('\n', "\r\n")).into()),
        ("UTF-16", format!("\u{feff}{}", text.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("Windows-1252", encoding_rs::WINDOWS_1252.encode(&with_note).0.into()),
        ("old Mac", text.replace('\n', "\r").into()),
        ("pipes", text.replace(',', "|").into()),
        ("spaces", text.replace(',', ", ").into()),
        ("title and blank rows", format!("Ward 3,,,,,,,,\n,,,,,,,,\n{text} \n,,,,,,,,\n").into()),
        ("header in words", format!("{}\n{body}", header.to_uppercase().replace('_', " ")).into()),
        (
            "R",
            lines(&|(row, line)| {
                format!("\"{}\",\"{}\"", &row.to_string()[usize::from(row == 0)..], line.replace(',', "\",\""))
            })
            .into(),
        ),
        ("trailing separator", text.replace('\n', ",\n").into()),
        ("reversed rows", format!("{header}\n{}", body.lines().rev().join("\n")).into()),
        ("leading zeros", with_cells(0, |id| format!("000{id}")).into()),
        ("ids as floats", with_cells(0, |id| format!("{id}.0")).into()),
        ("truth values", with_cells(DRUG, |cell| if cell == "1" { "TRUE" } else { "no" }.into()).into()),
        ("gzip", gzip.finish().unwrap()),
    ];
    variants.extend(["NA", "NULL", ".", "NaN", "#N/A", "\\N", "None"].map(|mark| (mark, missing_as(mark).into())));
    for (variant, bytes) in variants {
        scratch.write("my files [2]/Ward (copy).CSV", bytes);
        assert_eq!(inspect(&scratch, "my files [2]/Ward (copy).CSV")["checksum"], checksum, "{variant}");
    }
}

#[test]
fn times_in_any_spelling_give_the_step() {
    let (scratch, checksum) = clean();
    let start: NaiveDateTime = NaiveDate::from_ymd_opt(2150, 1, 31).unwrap().and_hms_opt(9, 30, 0).unwrap();
    let hours = |step: &str| 6 * step.parse::<i64>().unwrap();
    let formats = ["%F %T", "%FT%TZ", "%F %H:%M", "%-m/%-d/%Y %-H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"];
    let stamps = formats
        .map(|format| with_cells(TIME, |step| (start + TimeDelta::hours(hours(step))).format(format).to_string()));
    let durations = [
        with_cells(TIME, |step| format!("{} days {:02}:00:00", hours(step) / 24, hours(step) % 24)),
        with_cells(TIME, |step| format!("{}:00", hours(step))),
        with_cells(TIME, |step| format!("{}h", hours(step) - 12)),
        with_cells(TIME, |step| format!("PT{}H", hours(step))),
    ];
    for text in stamps.iter().chain(&durations) {
        scratch.write("p.csv", text);
        let summary = inspect(&scratch, "p.csv");
        assert_eq!(
            [&summary["checksum"], &summary["step_seconds"]],
            [&json!(checksum), &json!(21_600.0)],
            "{}",
            &text[..200]
        );
    }
    scratch.write("p.csv", with_cells(TIME, |step| format!("2023-0{}-15", 1 + hours(step) / 6)));
    assert_eq!(inspect(&scratch, "p.csv")["checksum"], checksum, "months are even steps");
}

#[test]
fn what_is_ambiguous_or_damaged_is_refused() {
    let ((scratch, _), text) = (clean(), ward_csv());
    let whole = parquet(&scratch.read_table("clean.csv").batch, Compression::SNAPPY);
    let cases: [(Vec<u8>, &[&str]); 10] = [
        (with_cells(LACTATE, |_| "\"1,234\"".into()).into(), &["`lactate`", "`1,234`", "decimals or thousands"]),
        (with_cells(TIME, |step| format!("1/{}/2024", 1 + step.parse::<u8>().unwrap())).into(), &["day or the month"]),
        (text[..text.len() - 8].into(), &["line 481 has 7 cells", "cut short"]),
        (text.replacen("\n50,100,3,", "\n50,100,3,\"", 1).into(), &["line 5", "never closed"]),
        (
            text.replacen("lactate", "HEART RATE", 1).replacen("heart_rate", "Heart.Rate", 1).into(),
            &["columns 5 and 6"],
        ),
        (b"PK\x03\x04\0\0".into(), &["workbook"]),
        (b"[\n  {\"stay\": 1, \"time\": 0}\n]".into(), &["JSON"]),
        (b"{\"stay\":1,\"time\":0}\n{\"stay\":1,\"time\":1}\n".into(), &["JSON"]),
        (Vec::new(), &["empty"]),
        (whole[..whole.len() / 2].into(), &["damaged"]),
    ];
    for (bytes, phrases) in cases {
        scratch.write("p.csv", bytes);
        scratch.fails(&format!("inspect p.csv {WARD_ROLES}"), 1, &[&["p.csv"], phrases].concat());
    }
}

#[test]
fn parquet_of_any_type_and_codec_reads_the_same() {
    let (scratch, checksum) = clean();
    let batch = scratch.read_table("clean.csv").batch;
    let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    let types = [
        (0, DataType::UInt16),
        (0, DataType::Decimal128(10, 2)),
        (0, DataType::Utf8View),
        (STAY, DataType::Float32),
        (TIME, DataType::Timestamp(TimeUnit::Millisecond, Some("+01:00".into()))),
        (TIME, DataType::Duration(TimeUnit::Second)),
        (TIME, DataType::Date32),
        (3, dictionary),
        (3, DataType::Binary),
        (LACTATE, DataType::Decimal128(30, 2)),
        (LACTATE, DataType::LargeUtf8),
        (DRUG, DataType::Boolean),
    ];
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::GZIP(Default::default()),
        Compression::ZSTD(Default::default()),
        Compression::BROTLI(Default::default()),
    ];
    for ((column, data_type), codec) in types.into_iter().zip(codecs.into_iter().cycle()) {
        let retyped = with_column(&batch, column, cast(batch.column(column), &data_type).unwrap());
        scratch.write("p.parquet", parquet(&retyped, codec));
        assert_eq!(inspect(&scratch, "p.parquet")["checksum"], checksum, "{data_type}, {codec}");
    }
    let stays = batch.column(STAY).as_primitive::<Int64Type>().values().iter();
    let uuids = FixedSizeBinaryArray::try_from_iter(stays.map(|&stay| (stay as u128).to_be_bytes())).unwrap();
    scratch.write("p.parquet", parquet(&with_column(&batch, STAY, Arc::new(uuids)), Compression::SNAPPY));
    assert_eq!(inspect(&scratch, "p.parquet")["checksum"], checksum);
    let stays = scratch.read_table("p.parquet").batch.column(STAY).clone();
    assert_eq!(stays.as_string::<i32>().value(0), "00000000-0000-0000-0000-000000000064");
}

#[test]
fn parquet_intervals_keep_their_months() {
    let (scratch, checksum) = clean();
    let batch = scratch.read_table("clean.csv").batch;
    let months = cast(batch.column(TIME), &DataType::Int32).unwrap();
    let batch = with_column(&batch, TIME, cast(&months, &DataType::Interval(IntervalUnit::YearMonth)).unwrap());
    // Like DuckDB, this leaves out the Arrow schema, which alone says that the intervals are of months.
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    scratch.write("p.parquet", writer.into_inner().unwrap());
    let summary = inspect(&scratch, "p.parquet");
    assert_eq!([&summary["checksum"], &summary["step_seconds"]], [&json!(checksum), &json!(30.44 * 86_400.0)]);
}

#[test]
fn a_folder_of_parts_is_one_table() {
    let (scratch, checksum) = clean();
    let batch = scratch.read_table("clean.csv").batch;
    scratch.write("spark/_SUCCESS", "");
    scratch.write("spark/.part-0.parquet.crc", "x");
    for stay in 0..80 {
        let part = batch.slice(6 * stay, 6).project(&[0, 2, 3, 4, 5, 6, 7, 8]).unwrap();
        scratch.write(&format!("spark/stay={}/part-0.parquet", 100 + stay), parquet(&part, Compression::SNAPPY));
    }
    assert_eq!(inspect(&scratch, "spark")["checksum"], checksum);

    // A part of one row has other types than the rest: it may have no lactate, or a whole number of heartbeats.
    let text = ward_csv();
    let lines = text.lines().collect_vec();
    for (index, rows) in [&lines[1..2], &[], &lines[2..3], &lines[3..]].into_iter().enumerate() {
        scratch.write(&format!("text/part-{index}.csv"), [&lines[..1], rows].concat().join("\n"));
    }
    assert_eq!(inspect(&scratch, "text")["checksum"], checksum);
    scratch.write("text/other.csv", "a,b\n1,2\n");
    scratch.fails(&format!("inspect text {WARD_ROLES}"), 1, &["other.csv", "parts of one table"]);
}
