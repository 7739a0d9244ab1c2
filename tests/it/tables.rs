//! Tables and JSON, written and read through the library.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use deconf::{Error, Output, Result, Table, read_table, to_json};

use crate::support::Scratch;

/// Saves a table and returns the file's bytes and what is read back.
fn round_trip(name: &str, batch: &RecordBatch) -> Result<(Vec<u8>, Table)> {
    let scratch = Scratch::new();
    let path = scratch.path(name);
    Output::file(&path, false)?.save_table(batch)?;
    Ok((std::fs::read(&path).unwrap(), read_table(&path)?))
}

fn read_csv(text: impl AsRef<[u8]>) -> Result<Table> {
    let scratch = Scratch::new();
    scratch.write("t.csv", text);
    read_table(&scratch.path("t.csv"))
}

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true))).unwrap()
}

#[test]
fn text_cannot_run_as_a_formula() {
    let text = StringArray::from(vec!["=1+1", "@SUM(A1)", " -x", "-5", "a=1"]);
    let table = batch(vec![("+name", Arc::new(text)), ("n", Arc::new(Int64Array::from(vec![-1; 5])))]);
    let (bytes, _) = round_trip("t.csv", &table).unwrap();
    assert_eq!(bytes, b"'+name,n\n'=1+1,-1\n'@SUM(A1),-1\n' -x,-1\n-5,-1\na=1,-1\n");
    assert_eq!(round_trip("t.parquet", &table).unwrap().1.batch, table);
}

#[test]
fn a_number_that_is_not_finite_is_an_error_in_a_result_table() {
    for odd in [f64::NAN, f64::NEG_INFINITY] {
        let table = batch(vec![("lower", Arc::new(Float64Array::from(vec![Some(1.0), None, Some(odd)])))]);
        assert!(round_trip("t.csv", &table).unwrap_err().to_string().contains("no finite number for `lower`"));
        assert_eq!(round_trip("t.parquet", &table.slice(0, 2)).unwrap().1.batch, table.slice(0, 2));
    }
}

#[test]
fn nan_in_a_panel_is_written_as_missing() {
    let table = batch(vec![("x", Arc::new(Float64Array::from(vec![1.0, f64::NAN])))]);
    let schema = table.schema_ref().as_ref().clone().with_metadata([("deconf", "{}")]);
    let (_, read) = round_trip("t.parquet", &table.with_schema(schema.into()).unwrap()).unwrap();
    assert_eq!(read.batch.column(0).null_count(), 1);
}

#[test]
fn a_number_that_is_not_finite_is_an_error_in_json() {
    #[derive(serde::Serialize)]
    struct Estimate {
        lower: Option<f32>,
    }
    let json = |lower| {
        let estimates = [Estimate { lower: Some(1.0) }, Estimate { lower }];
        to_json("e.json", &std::collections::BTreeMap::from([("estimates", estimates)]))
    };
    assert!(json(None).unwrap().contains("\"lower\": null"));
    for odd in [f32::NAN, f32::INFINITY] {
        assert!(json(Some(odd)).unwrap_err().to_string().contains("`estimates[1].lower`"));
    }
}

#[test]
fn a_table_of_several_row_groups_comes_back_whole() {
    let table = batch(vec![("n", Arc::new(Int64Array::from_iter_values((0..1_100_000).map(|row| row / 1000))))]);
    assert!(round_trip("t.parquet", &table).unwrap().1.batch == table);
}

#[test]
fn chunks_agree_on_types_and_on_line_breaks_inside_cells() {
    for note in ["some plain note of some length", "\"a note\nthat runs\non\nfor\nlines\""] {
        let rows: String = (0..70_000).map(|row| format!("{row},1.50,{row},{note}\n")).collect();
        let table = read_csv(format!("id,code,x,note\n{rows}007,V30,0.5,\n")).unwrap();
        let text = |name, row| table.column(name).unwrap().as_string::<i32>().value(row).to_owned();
        assert_eq!(table.batch.num_rows(), 70_001);
        assert_eq!([text("id", 5), text("id", 70_000), text("code", 5)], ["5", "007", "1.50"]);
        assert_eq!(text("note", 69_999), note.trim_matches('"'));
        assert_eq!(table.numbers("x").unwrap()[69_999..], [69_999.0, 0.5]);
    }
}

#[test]
fn a_fault_far_into_a_text_is_given_its_line() {
    let rows = "1,\"two\r\nlines\"\r\n\r\n".repeat(100_000);
    let error = read_csv(format!("id,note\r\n{rows}2\r\n{rows}3\r\n")).unwrap_err().to_string();
    assert!(error.contains("line 300002 has 1 cells"), "{error}");
}

#[test]
fn a_label_is_spelled_alike_throughout_a_long_text() {
    let (plain, accented) = ("1,ward\n".repeat(700_000), "2,unité de réanimation\n");
    let text = format!("id,place\n{plain}{accented}{plain}{accented}");
    let code_page = encoding_rs::WINDOWS_1252.encode(&text).0;
    let places = read_csv(&code_page).unwrap().labels("place").unwrap();
    assert_eq!([places.value(700_000), places.value(1_400_001)], ["unité de réanimation"; 2]);
    let error = read_csv([text.as_bytes(), b"3,unit\xe9\n"].concat()).unwrap_err().to_string();
    assert!(error.contains("line 1400004 is in another encoding"), "{error}");
}

#[test]
fn a_word_far_down_a_column_keeps_its_numbers_as_they_were_written() {
    let codes = read_csv(format!("id,code\n{}2,E11\n", "1,250.10\n".repeat(300_000))).unwrap().labels("code").unwrap();
    assert_eq!([codes.value(0), codes.value(300_000)], ["250.10", "E11"]);
}

#[test]
fn an_output_of_another_kind_is_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let claim = |command| Output::folder(&scratch.path().join("out"), command, true);
    for _ in 0..2 {
        let demo = claim("demo").unwrap();
        demo.write("effects.json", "").unwrap();
        demo.commit().unwrap();
    }
    assert!(claim("effect").unwrap_err().to_string().contains("`deconf demo`"));

    let table = batch(vec![("id", Arc::new(Int64Array::from(vec![1])))]);
    for name in ["t.csv", "t.parquet"] {
        std::fs::write(scratch.path().join(name), "stay,time\n").unwrap();
        assert!(Output::file(&scratch.path().join(name), true).unwrap().save_table(&table).is_err());
    }
}

#[test]
#[cfg(unix)]
fn a_private_output_stays_private_when_it_is_replaced() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("t.csv");
    Output::file(&path, false).unwrap().save("x\n1\n").unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    Output::file(&path, true).unwrap().save("x\n2\n").unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"x\n2\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_stray_quotation_mark_is_text_or_an_error_and_never_swallows_rows() {
    let read = |rows: &str| read_csv(format!("id,note\n{rows}"));
    let table = read("1,5'11\"\n2,6'0\"\n").unwrap();
    assert_eq!(table.batch.column(1).as_string::<i32>(), &StringArray::from(vec!["5'11\"", "6'0\""]));
    for rows in ["1,\"open\n2,x\n3,\"again\n4,x\n", "1,5'11\"\n2,6'0\"\n3,\"a,b\"\n"] {
        assert!(read(rows).unwrap_err().to_string().contains("line 2 has a quotation mark"), "{rows}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_written_is_read_back(
        rows in prop::collection::vec((any::<i32>(), prop::option::of(-1e9..1e9f64), "[é-ü][a-z,;\t\"'\n 0-9]{0,6}z"), 1..40),
        name in prop::sample::select(vec!["t.csv", "t.tsv", "t.csv.gz", "t.parquet"]),
    ) {
        let table = batch(vec![
            ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| i64::from(row.0))))),
            ("x", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.1)))),
            ("note", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.2)))),
        ]);
        let read = round_trip(name, &table).unwrap().1;
        let written = Table::new(name, table);
        for column in ["id", "x", "note"] {
            prop_assert_eq!(read.labels(column).unwrap(), written.labels(column).unwrap());
        }
    }

    #[test]
    fn numbers_are_parsed_as_the_standard_library_does(
        texts in prop::collection::vec("-?[0-9]{0,9}[.]?[0-9]{0,9}|[-+.e0-9]{0,5}", 100),
    ) {
        for text in texts.iter().filter(|text| !["", "."].contains(&text.as_str())) {
            let table = Table::new("t", batch(vec![("x", Arc::new(StringArray::from(vec![text.as_str()])))]));
            let value = table.numbers("x").ok().map(|values| values[0].to_bits());
            let expected = text.parse().ok().filter(|value: &f64| value.abs() <= 1e30);
            prop_assert_eq!(value, expected.map(f64::to_bits), "{}", text);
        }
    }

    #[test]
    fn no_text_makes_the_reader_panic(text in "[ab01.,;\t\" \r\n\u{feff}é#\\-]{0,80}", byte: u8, place in 0..200usize) {
        let mut bytes = text.into_bytes();
        bytes.get_mut(place).into_iter().for_each(|damaged| *damaged = byte);
        match read_csv(bytes) {
            Ok(table) => prop_assert!(table.batch.num_columns() > 0),
            Err(error) => prop_assert!(matches!(error, Error::Data(message) if message.place().source.is_some())),
        }
    }
}
