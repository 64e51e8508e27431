use serde_json::json;

use super::*;
use crate::model::karpenter::fact;

const TABLE: &str = "\
node.kubernetes.io/instance-type,karpenter.k8s.aws/instance-memory,karpenter.k8s.aws/instance-gpu-name,karpenter.k8s.aws/instance-hypervisor,note
m5.metal,393216,,,big
g5.xlarge,16384,a10g,nitro,
";

fn parse(text: &str) -> Catalog {
    Catalog::parse(text.as_bytes()).unwrap()
}

#[test]
fn a_missing_column_is_unknown_but_an_empty_cell_is_an_absent_label() {
    let catalog = parse(TABLE);
    let metal = catalog.get("m5.metal").unwrap();
    assert_eq!(metal.fact(fact::MEMORY), Some(Some("393216")));
    assert_eq!(metal.fact(fact::CPU), None);
    assert_eq!(metal.fact("gpu-name"), Some(None));
    assert_eq!(metal.fact(fact::HYPERVISOR), Some(Some("")));
    assert_eq!(metal.fact(fact::ARCH), Some(Some("amd64")), "by its name");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let each_row = |change: fn(Vec<&str>) -> String| -> String {
        let rows = TABLE.lines().map(|row| change(row.split(',').collect()));
        rows.map(|row| row + "\n").collect()
    };
    let texts = [
        format!("\u{feff}{}", TABLE.replace('\n', "\r\n")),
        TABLE.replace('\n', "\r"),
        TABLE.replace(',', "\t"),
        format!("sep=;\n{}", TABLE.replace(',', ";")),
        format!(
            "Instance types, by hand\n\n{}",
            TABLE.replace('\n', "\n,,,,\n\n")
        ),
        TABLE.to_uppercase().replace("16384", "16384.0"),
        TABLE.replace("karpenter.k8s.aws", "eks.amazonaws.com"),
        TABLE.repeat(2),
        each_row(|cells| format!("\"{}\"", cells.join("\",\""))),
        each_row(|cells| cells.join(" , ") + ",,"),
        each_row(|cells| cells.into_iter().rev().collect::<Vec<_>>().join(",")),
    ];
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        let units = [0xFEFF].into_iter().chain(TABLE.encode_utf16());
        units.flat_map(bytes).collect()
    };
    let latin1 = [b"Gr\xF6\xDFen\n", TABLE.as_bytes()].concat();
    let encoded = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let shown = String::from_utf8_lossy(&bytes);
        assert_eq!(Catalog::parse(&bytes), Ok(parse(TABLE)), "{shown}");
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused_with_its_line_and_cause() {
    let with_row = |row: &str| format!("{TABLE}\n\n{row}\n");
    for (text, line, cause) in [
        (
            with_row("c5.large,4096,,nitro.,"),
            6,
            "write the label's value",
        ),
        (
            with_row("c5.large,4.096,,,"),
            6,
            "\"4.096\": write a whole number",
        ),
        (
            with_row("c5.large,\"4,096\",,,"),
            6,
            "\"4,096\": write a whole number",
        ),
        (
            with_row("c5.large,4,096,,nitro,x"),
            6,
            "5 cells, but this row has 6",
        ),
        (with_row("c5.large,40"), 6, "5 cells, but this row has 2"),
        (
            with_row("c5.large,4096,N/A,,"),
            6,
            "nothing where nodes lack the label",
        ),
        (
            with_row("c5.large,4096,NULL,,"),
            6,
            "nothing where nodes lack the label",
        ),
        (with_row("Total,409600,,,"), 6, "not an EC2 instance type"),
        (with_row("m5.metal,1,,,"), 6, "m5.metal is also on line 2"),
        (
            TABLE.replace("note", "eks.amazonaws.com/instance-memory"),
            1,
            "two columns",
        ),
        (TABLE.lines().take(1).collect(), 1, "lists no instance type"),
        ("type,cpu\nm5.large,2\n".into(), 1, "no header row"),
        (String::new(), 1, "no header row"),
        ("PK\u{3}\u{4}\0".into(), 1, "not UTF-8 text"),
        (
            "{\n\"Reservations\": []}".into(),
            2,
            "missing field `InstanceTypes`",
        ),
        (
            "{\"InstanceTypes\": [],\n\"NextToken\": \"x\"}".into(),
            2,
            "one page",
        ),
    ] {
        let error = Catalog::parse(text.as_bytes()).unwrap_err();
        assert!(
            error.line == line && error.message.contains(cause),
            "{error}, not {cause}"
        );
    }
}

#[test]
fn ec2s_json_gives_the_labels_that_karpenter_makes_of_it() {
    let describe = |name: &str, arch: &str, mut more: serde_json::Value| {
        more["InstanceType"] = name.into();
        more["ProcessorInfo"] =
            json!({"SupportedArchitectures": ["i386", arch], "Manufacturer": "AMD"});
        more["VCpuInfo"] = json!({"DefaultVCpus": 4});
        more["MemoryInfo"] = json!({"SizeInMiB": 16384});
        more
    };
    let gpu = json!({"Name": "Radeon Pro V520", "Manufacturer": "AMD", "Count": 1, "MemoryInfo": {"SizeInMiB": 8192}});
    let types = json!([
        describe(
            "g4ad.xlarge",
            "x86_64",
            json!({
                "Hypervisor": "nitro",
                "GpuInfo": {"Gpus": [gpu]},
                "InstanceStorageInfo": {"TotalSizeInGB": 150, "NvmeSupport": "required"},
            })
        ),
        describe(
            "inf2.xlarge",
            "x86_64",
            json!({
                "NeuronInfo": {"NeuronDevices": [{"Name": "Inferentia2", "Count": 1}]},
                "InstanceStorageInfo": {"TotalSizeInGB": 9, "NvmeSupport": "unsupported"},
            })
        ),
        describe("mac2.metal", "arm64_mac", json!({})),
    ]);
    let headings = "cpu memory cpu-manufacturer hypervisor local-nvme gpu-name gpu-manufacturer \
                    gpu-count gpu-memory accelerator-name accelerator-manufacturer accelerator-count";
    let table = format!(
        "node.kubernetes.io/instance-type,kubernetes.io/arch{}\n\
         g4ad.xlarge,amd64,4,16384,amd,nitro,150,radeon-pro-v520,amd,1,8192,,,\n\
         inf2.xlarge,amd64,4,16384,amd,,,,,,,inferentia2,aws,1\n",
        format!(" {headings}").replace(' ', ",karpenter.k8s.aws/instance-"),
    );
    assert_eq!(
        parse(&json!({"InstanceTypes": types}).to_string()),
        parse(&table)
    );
    assert_eq!(parse(&types.to_string()), parse(&table));
}

#[test]
fn a_catalogue_has_a_limit_on_its_types() {
    let table = |types| {
        let rows: String = (0..types).map(|n| format!("m5.{n}xlarge\n")).collect();
        Catalog::parse(format!("node.kubernetes.io/instance-type\n{rows}").as_bytes())
    };
    assert_eq!(table(5000).unwrap().types().len(), 5000);
    let refusal = "line 5002: there are more instance types than the limit of 5000";
    assert_eq!(table(5001).unwrap_err().to_string(), refusal);
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn the_real_controllers_metrics_give_sizes_and_prices_that_outlast_a_file() {
    let page = std::fs::read_to_string(fleetwright_lab::reference().join("recordings/metrics.txt"))
        .unwrap();
    let catalog = Catalog::of_metrics(&page).unwrap().unwrap();
    let instance = catalog.get("c6g.2xlarge").unwrap();
    assert_eq!(
        [fact::CPU, fact::MEMORY].map(|it| instance.number(it)),
        [Some(8), Some(16384)]
    );
    assert_eq!(
        [fact::ARCH, "gpu-count"].map(|it| instance.fact(it)),
        [Some(Some("arm64")), None]
    );
    assert_eq!(catalog.price("c5.2xlarge"), Price::of_dollars(0.34));
    assert_eq!(
        catalog.offerings("c5.2xlarge").len(),
        6,
        "no reservation is on offer"
    );

    let saved = String::from_utf8(catalog.to_saved().unwrap()).unwrap();
    let read =
        Catalog::of_saved(format!("\u{feff}{}", saved.replace('\n', "\r\n")).as_bytes()).unwrap();
    assert!(
        std::ptr::eq(&*read.types, &*catalog.types)
            && std::ptr::eq(&*read.offerings, &*catalog.offerings)
    );

    let of_standby = Vec::from_iter(page.lines().filter(|it| !it.contains("offering"))).join("\n");
    assert_eq!(Catalog::of_metrics(&of_standby), Ok(None));
}
