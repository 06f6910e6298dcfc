//! Sparse files and tables of links, as programs write them and as people save them.

use std::io::Write;

use multiway::{FitOptions, Sparse, TableOptions, Unlisted, fit};
use ndarray::{ArrayD, array};

use crate::folder::Folder;
use crate::suite::{Need, Suite, shared, tests};
use crate::support::{assert_near, assert_refused};

pub fn register(suite: &mut Suite) {
    tests!(suite, plain:
        coordinates_count_from_one_unless_one_is_zero,
        matrix_market_mirrors_its_triangle,
        a_bad_line_is_named,
        a_table_is_read_however_it_was_saved,
        a_table_without_a_header_keeps_its_first_link,
        an_ambiguous_table_names_the_flag,
        unlisted_cells_follow_the_kind_of_table,
        what_is_saved_reads_back_and_stays_text,
    );
    suite.add("sparse_files::other_programs_files", &[Need::Shared], other_programs_files);
}

fn read_with(name: &str, bytes: &[u8], change: fn(&mut TableOptions)) -> multiway::Result<Sparse> {
    let (folder, mut options) = (Folder::new(), TableOptions::default());
    std::fs::write(folder.path(name), bytes).unwrap();
    change(&mut options);
    Sparse::read(folder.path(name), &options)
}

fn read(name: &str, text: &str) -> multiway::Result<Sparse> {
    read_with(name, text.as_bytes(), |_| {})
}

fn cells(sparse: multiway::Result<Sparse>) -> ArrayD<f64> {
    sparse.unwrap().with_unlisted(Unlisted::Zero).to_ndarray().unwrap()
}

fn elements(sparse: &Sparse, mode: usize) -> String {
    serde_json::to_string(&sparse.names().unwrap()[mode].elements).unwrap()
}

fn coordinates_count_from_one_unless_one_is_zero() {
    let expected = array![[0.0, 1.5, 0.0], [0.0, 0.0, 12345678.0]].into_dyn();
    for text in [
        "1 2 1.5\n2 3 12345678\n",
        "# counted from zero\r\n\r\n0\t1\t15e-1\r\n  1  2  12345678 # the last",
        "\u{feff}1.0e+00 2.0 +1.5\n2 3 12345670\n2 3 8\n",
        "sptensor\n2\n2 3\n2\n1 2 1.5\n2 3 12345678\n",
        "2\n2 3\n0 1 1.5\n1 2 12345678\n",
    ] {
        assert_eq!(cells(read("x.tns", text)), expected, "{text}");
    }
    // Long enough for several blocks, and compressed.
    let text: String =
        (0..400_000).map(|i| format!("{} {} {i}\n", i % 1000 + 1, i / 1000 + 1)).collect();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    zipped.write_all(text.as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    let expected = ArrayD::from_shape_fn(vec![1000, 400], |at| (at[0] + 1000 * at[1]) as f64);
    assert!(cells(read_with("X.TNS.GZ", &zipped, |_| {})) == expected);
    assert_refused(read_with("x.tns.gz", &zipped[..9999], |_| {}), "cut off");
    assert_refused(read("x.tns", &(text + "1 x 1")), "line 400001 has \"x\"");
}

fn matrix_market_mirrors_its_triangle() {
    let file = |kind: &str, body: &str| {
        read("x.mtx", &format!("%%MatrixMarket matrix coordinate {kind}\n% a comment\n{body}"))
    };
    assert_eq!(cells(file("real general", "1 3 1\n1 2 .5\n")), array![[0.0, 0.5, 0.0]].into_dyn());
    let symmetric = array![[1.0, 1.0], [1.0, 0.0]].into_dyn();
    assert_eq!(cells(file("pattern symmetric", "2 2 2\n1 1\n2 1\n")), symmetric);
    let skew = array![[0.0, -3.0], [3.0, 0.0]].into_dyn();
    assert_eq!(cells(file("integer skew-symmetric", "2 2 1\n2 1 3\n")), skew);
    assert_refused(file("complex general", "1 1 1\n1 1 2 3\n"), "of real numbers");
    assert_refused(file("real general", "2 2 3\n1 1 2\n"), "declares 3 entries and holds 1");
    assert_refused(file("real general", "2 2 1\n0 1 2\n"), "line 4 has the index 0");
}

fn a_bad_line_is_named() {
    for (text, words) in [
        (
            "sptensor\n3\n3 3 1\n2\n1 1 1 1\n1 3 2 22\n",
            "x.tns: line 6 has the index 2 in mode 2, whose declared size is 1",
        ),
        ("1 1 1\n\n1 2\n", "line 3 is \"1 2\"; give 2 indices and a value"),
        ("1 1 1\n1 2 3 4\n", "line 2 is \"1 2 3 4\""),
        ("1 1 1\n1 -2 3\n", "line 2 has the index -2 in mode 1"),
        ("1 1.5 1\n", "line 1 has the index 1.5"),
        ("1 1 1,5\n", "line 1 has \"1,5\", which is no number"),
        ("1 1 inf\n", "line 1 has an infinite value"),
        ("# nothing\n", "no entries"),
        ("1,1,1\n", "with spaces between them"),
        ("sptensor\n2\n18446744073709551615 2\n0\n", "must have between 1 and"),
    ] {
        assert_refused(read("x.tns", text), words);
    }
}

const CLEAN: &str = "from,to,weight\nNA,b c,1.5\nNAN,b c,2\nNA,Zürich,1000.25\n";

fn a_table_is_read_however_it_was_saved() {
    let clean = read("x.csv", CLEAN).unwrap();
    assert_eq!(cells(Ok(clean.clone())), array![[1.5, 1000.25], [2.0, 0.0]].into_dyn());
    assert_eq!(elements(&clean, 0) + &elements(&clean, 1), r#"["NA","NAN"]["b c","Zürich"]"#);
    let wide: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.replace(',', ";").replace('.', ",").replace('\n', "\r\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace(',', ",,"),
        CLEAN.replace("1000.25", "\"1,000.25\""),
        format!("\u{feff}Links of 2026,,\n,,\n{}\n\n,,\n", CLEAN.replace('\n', "\n\n")),
        format!("# by hand\n{CLEAN}from,to,weight\n"),
        "\"\",\"from\",\"to\",\"weight\"\n\"1\",\"NA\",\"b c\",1.5\n\"2\",\"NAN\",\"b c\",2\n\"3\",\"NA\",\"Zürich\",1000.25".into(),
    ];
    for bytes in texts.iter().map(String::as_bytes).chain([&wide[..]]) {
        let (table, text) = (read_with("x.csv", bytes, |_| {}), String::from_utf8_lossy(bytes));
        let table = table.unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!((table.names(), table.values()), (clean.names(), clean.values()), "{text}");
    }
    let picked =
        read_with("x.csv", CLEAN.as_bytes(), |own| own.columns = vec!["TO".into(), "0".into()]);
    assert_eq!(cells(picked), array![[1.0, 1.0], [1.0, 0.0]].into_dyn());
}

fn a_table_without_a_header_keeps_its_first_link() {
    let named = read("x.csv", "a,b\na,c\nd,b\n").unwrap();
    assert_eq!((named.entries(), &named.names().unwrap()[0].name), (3, &None));
    assert_eq!(read("x.csv", "A,B\nB,C\nC,A\nD,A\n").unwrap().entries(), 4);
    let numbered = read("x.txt", "# Nodes: 3 Edges: 3\n10 7\n9 7\n10 007\n").unwrap();
    assert_eq!(elements(&numbered, 0) + &elements(&numbered, 1), r#"[9,10]["7","007"]"#);
    assert_eq!(cells(Ok(numbered)), array![[1.0, 0.0], [1.0, 1.0]].into_dyn());
}

fn an_ambiguous_table_names_the_flag() {
    for (text, words) in [
        ("text,term\nd1,term\nd2,word\n", "--header yes"),
        ("a\tb\tc\nx\ty\t1,250\nx\tz\t3\n", "line 2 has the value \"1,250\""),
        ("a;b;c\nx;y;1.250\nx;z;3,5\n", "--decimal"),
        ("a,b,c\nx,y,1\nx,z,2\ny,z,2x\n", "line 4 has the value \"2x\""),
        ("a,b\nx,y\nx,z\ny,z\nz,x\n,x\n", "on line 6, the name in column 0 is empty"),
        ("a,b\nx,y\nx,z\ny,z\nz,x\nx,y,z\n", "line 6 has 3 cells"),
        (
            "a,b,c,note\nx,y,1.5,ok\nx,z,2,ok\n",
            "column 2, \"c\", holds numbers but is not the last",
        ),
        ("a,b\n", "no rows"),
        ("", "no two columns"),
    ] {
        assert_refused(read("x.csv", text), words);
    }
    let grouped = read_with("x.csv", b"a;b;c\nx;y;1.250\nx;z;3,5\n", |own| own.decimal = Some(','));
    assert_eq!(grouped.unwrap().values(), [1250.0, 3.5]);
    assert_refused(read_with("x.csv", b"a,b\nx,Z\xfcrich\n", |_| {}), "is not UTF-8");
    assert_refused(
        read_with("x.csv", CLEAN.as_bytes(), |own| own.ignore = vec!["form".into()]),
        "choose from \"from\"",
    );
}

fn unlisted_cells_follow_the_kind_of_table() {
    let mut options = FitOptions::model("cp", [1]);
    let summary = |text, options: &FitOptions| {
        fit(read("x.csv", text)?, options).map(|own| own.summary().clone())
    };
    let links = summary("a,b\nx,u\ny,v\nz,w\n", &options).unwrap();
    assert_eq!((links.unlisted, links.unlisted_cells), (Some(Unlisted::Zero), 6.0));
    let most = summary("a,b,c\nx,u,1\nx,v,2\ny,u,3\n", &options).unwrap();
    assert_eq!((most.unlisted, most.missing_cells), (Some(Unlisted::Missing), 1));
    let few = "a,b,c\nx,u,1\ny,v,2\nz,w,3\n";
    assert_refused(summary(few, &options), "values for 3 of 9 cells");
    options.unlisted = Some(Unlisted::Zero);
    assert_near(summary(few, &options).unwrap().loss, 5.0, 1e-6);
}

fn what_is_saved_reads_back_and_stays_text() {
    let folder = Folder::new();
    let table = read("x.csv", "a,b,c\n=1+1,-3,0.1\n\"x,\"\"y\",@z,1e-30\n''=2,-3,100\n").unwrap();
    for name in ["y.csv", "y.tsv.gz", "y.tns"] {
        table.save(folder.path(name)).unwrap();
        let again = Sparse::read(folder.path(name), &TableOptions::default());
        assert!(name == "y.tns" || again.as_ref().unwrap().names() == table.names());
        assert_eq!(cells(again), cells(Ok(table.clone())));
    }
    let text = std::fs::read_to_string(folder.path("y.csv")).unwrap();
    assert!(text.contains("\n'=1+1,-3,0.1\n") && text.contains(",'@z,"), "{text}");
}

fn other_programs_files() {
    let read = |path: &str| Sparse::read(shared("data").join(path), &TableOptions::default());
    let dense =
        |path: &str| multiway::NpyFile::open(shared(path)).unwrap().array().unwrap().to_ndarray();
    assert!(
        cells(read("oslo-bike/oslo-bike.tns.gz")) == dense("data/oslo-bike/oslo-bike.npy").unwrap()
    );
    assert_eq!(cells(read("bread/bread-long.csv")), dense("data/bread/bread.npy").unwrap());
    assert_eq!(
        cells(read("formats/ttb-sptensor.tns")),
        cells(read("formats/ttb-sptensor_0_based.tns"))
    );
    assert_eq!(read("formats/splatt-small.tns").unwrap().shape(), [2, 3, 2]);
    assert_eq!(read("formats/splatt-small4_zeroidx.tns").unwrap().shape(), [3, 3, 4, 3]);
    assert_refused(read("formats/ttb-ktensor.tns"), "holds a Tensor Toolbox ktensor");
    let [named, numbered] =
        ["csv", "tns"].map(|kind| read(&format!("openflights/routes.{kind}")).unwrap());
    assert_eq!((named.entries(), numbered.entries()), (67_663, 67_663));
    assert!(elements(&named, 0).contains("\"NAN\""));
}
