use super::auto_mode::AUTO_MODE;
use super::aws::AWS;
use super::azure::AZURE;
use super::gcp::GCP;
use super::*;

#[test]
fn a_zone_starts_with_its_region() {
    for (provider, zone, region) in [
        (&AWS, "eu-west-1a", "eu-west-1"),
        (&AWS, "us-gov-west-1b", "us-gov-west-1"),
        (&AWS, "eusc-de-east-1a", "eusc-de-east-1"),
        (&AWS, "us-west-2-lax-1a", "us-west-2"),
        (&AUTO_MODE, "us-east-1-wl1-bos-wlz-1", "us-east-1"),
        (&AZURE, "eastus2-3", "eastus2"),
        (&GCP, "europe-west12-a", "europe-west12"),
    ] {
        assert_eq!(provider.region_of(ZONE, zone), Some(region), "{zone}");
    }
    assert_eq!(AWS.region_of(ZONE_ID, "usw2-lax1-az1"), Some("usw2"));
}

#[test]
fn other_names_have_no_region() {
    for zone in [
        "us-east1a",
        "useast-1a",
        "us-east-1",
        "us-east-1-a",
        "us-east-1ab",
        "US-EAST-1A",
        "use1-az1",
        "é1é",
        "",
    ] {
        assert_eq!(AWS.region_of(ZONE, zone), None, "{zone}");
    }
    for zone in ["1", "eastus", "eastus-a", "east-us-1"] {
        assert_eq!(AZURE.region_of(ZONE, zone), None, "{zone}");
    }
    assert_eq!(GCP.region_of(ZONE, "us-central1a"), None);
    assert_eq!(AWS.region_of(ZONE_ID, "us-east-1a"), None);
}

/// The facts' values, with `?` for an unknown one.
fn facts(provider: &Provider, name: &str, facts: &[&str]) -> String {
    let instance = Instance::named(provider, name);
    let value = |fact: &&str| instance.fact(fact).flatten().unwrap_or("?");
    facts.iter().map(value).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_ec2_name_settles_only_what_is_certain() {
    let asked = [fact::ARCH, fact::CATEGORY, fact::GENERATION, fact::SIZE];
    for (name, expected) in [
        ("m5.large", "amd64 m 5 large"),
        ("m7i-flex.large", "amd64 m 7 large"),
        ("a1.metal", "arm64 a 1 metal"),
        ("g5.xlarge", "amd64 g 5 xlarge"),
        ("g5g.xlarge", "arm64 g 5 xlarge"),
        ("is4gen.large", "arm64 is 4 large"),
        ("u-6tb1.112xlarge", "? u 1 112xlarge"),
        ("p6e-gb200.36xlarge", "? p 6 36xlarge"),
        ("mac2-m2.metal", "? mac 2 metal"),
        ("m12.large", "? m 12 large"),
        ("M5.large", "? ? ? large"),
        ("m5large", "? ? ? ?"),
    ] {
        assert_eq!(facts(&AWS, name, &asked), expected, "{name}");
    }
}

#[test]
fn an_azure_name_settles_only_what_is_certain() {
    let asked = [fact::ARCH, fact::FAMILY, fact::SERIES, fact::VERSION];
    for (name, expected) in [
        ("Standard_D4pls_v6", "arm64 D Dpls_v6 6"),
        ("Standard_E8-4ds_v5", "amd64 E Eds_v5 5"),
        ("Standard_B2ms", "amd64 B Bms 1"),
        ("Standard_PB6s", "amd64 P PBs 1"),
        ("Standard_NC24ads_A100_v4", "amd64 N ? 4"),
        ("Standard_ND128isr_NDR_GB200_v6", "? N ? 6"),
        ("Standard_D2_v2_Promo", "amd64 D ? ?"),
        ("m5.large", "? ? ? ?"),
    ] {
        assert_eq!(facts(&AZURE, name, &asked), expected, "{name}");
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn the_name_rules_contradict_no_row_of_the_instance_table() {
    let table = fleetwright_lab::reference().join("aws-instance-types.tsv");
    let table = std::fs::read_to_string(table).unwrap();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split('\t').collect()).collect();
    let mut with_arch = 0;
    for row in &rows[1..] {
        let by_name = Instance::named(&AWS, row[0]);
        let by_generation = ec2::ec2_generation(row[2], row[4].parse().ok());
        for (key, cell) in rows[0].iter().zip(row) {
            for instance in [&by_name, &by_generation] {
                let said = AWS.fact(key).and_then(|fact| instance.fact(fact));
                assert!(
                    said.is_none_or(|said| said == Some(cell)),
                    "{key} of {}",
                    row[0]
                );
            }
        }
        with_arch += usize::from(by_name.fact(fact::ARCH).is_some());
    }
    assert!(with_arch * 100 > rows.len() * 99, "{with_arch}");
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn no_ec2_name_overstates_its_size_or_is_wrong_about_having_one_vcpu() {
    let table = fleetwright_lab::reference().join("aws-instance-types.tsv");
    let catalog = crate::model::karpenter::Catalog::parse(&std::fs::read(table).unwrap()).unwrap();
    let mut known = 0;
    for listed in catalog.types() {
        let real = listed.number(fact::CPU).unwrap();
        let named = Instance::named(&AWS, &listed.title);
        assert!(
            (AWS.min_memory)(&named) <= listed.number(fact::MEMORY),
            "{listed:?}"
        );
        if let Some(said) = (AWS.vcpus)(&named) {
            assert!(said <= real && (said == 1) == (real == 1), "{listed:?}");
            known += 1;
        }
    }
    assert!(known > 1000, "{known}");
}
