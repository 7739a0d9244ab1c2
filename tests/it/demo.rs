use crate::support::{Scratch, assert_mentions};

#[test]
fn the_demo_ends_near_the_truth_and_leaves_an_earlier_one_alone() {
    let scratch = Scratch::new();
    scratch.write("deconf-demo/notes.txt", "mine");
    let demo = scratch.json("demo");
    for row in &demo["rows"].as_array().unwrap()[..4] {
        let error =
            |method: usize| row["estimates"][method]["estimate"].as_f64().unwrap() - row["truth"].as_f64().unwrap();
        assert!(error(0) < -2.0 && error(2).abs() < error(0).abs() && error(3).abs() < 0.5, "{row}");
    }
    assert_eq!(scratch.read("deconf-demo/notes.txt"), "mine");
    assert_mentions(&scratch.read("deconf-demo-2/report.html"), &["beside the truth", "antacid (control)"]);
    assert!(scratch.read_table("deconf-demo-2/predictions.parquet").batch.num_rows() > 1000);
    scratch.ok("check deconf-demo-2/model");
}
