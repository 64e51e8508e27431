//! How each cloud names its zones.

use super::Provider;

/// The region that a zone's name starts with. `None` if no zone of the provider can have the name,
/// or if we do not know how the provider names them.
pub fn region_of(provider: Provider, zone: &str) -> Option<&str> {
    match provider {
        // `eu-west-1a`, or a Local Zone such as `us-west-2-lax-1a`.
        Provider::Aws | Provider::AutoMode => {
            let (region, rest) = split_after_number(zone)?;
            let place = region.trim_end_matches(|c: char| c.is_ascii_digit());
            let place = place.strip_suffix('-')?;
            let is_zone = match rest.strip_prefix('-') {
                Some(local) => local.contains('-') && local.split('-').all(is_word),
                None => rest.len() == 1 && is_word(rest),
            };
            (is_zone && place.contains('-') && place.split('-').all(is_word)).then_some(region)
        }
        // `westeurope-1`.
        Provider::Azure => {
            let (region, number) = zone.split_once('-')?;
            (is_word(region) && matches!(number.as_bytes(), [b'1'..=b'9'])).then_some(region)
        }
        // `europe-west4-a`.
        Provider::Gcp => {
            let (region, rest) = split_after_number(zone)?;
            let (area, place) = region.split_once('-')?;
            let mut words = [area, place, rest.strip_prefix('-')?].into_iter();
            words.all(is_word).then_some(region)
        }
        Provider::Oci | Provider::Other => None,
    }
}

/// The same for an EC2 zone ID: `euw1` for `euw1-az2`.
pub fn region_of_id(id: &str) -> Option<&str> {
    let (region, rest) = split_after_number(id)?;
    (is_word(region) && rest.strip_prefix('-')?.split('-').all(is_word)).then_some(region)
}

/// Splits after the first run of digits.
fn split_after_number(text: &str) -> Option<(&str, &str)> {
    let start = text.find(|c: char| c.is_ascii_digit())?;
    let length = text[start..].find(|c: char| !c.is_ascii_digit())?;
    Some(text.split_at(start + length))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && (text.chars()).all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_starts_with_its_region() {
        for (provider, zone, region) in [
            (Provider::Aws, "eu-west-1a", "eu-west-1"),
            (Provider::Aws, "us-gov-west-1b", "us-gov-west-1"),
            (Provider::Aws, "eusc-de-east-1a", "eusc-de-east-1"),
            (Provider::Aws, "us-west-2-lax-1a", "us-west-2"),
            (Provider::AutoMode, "us-east-1-wl1-bos-wlz-1", "us-east-1"),
            (Provider::Azure, "eastus2-3", "eastus2"),
            (Provider::Gcp, "europe-west12-a", "europe-west12"),
        ] {
            assert_eq!(region_of(provider, zone), Some(region), "{zone}");
        }
        assert_eq!(region_of_id("usw2-lax1-az1"), Some("usw2"));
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
            assert_eq!(region_of(Provider::Aws, zone), None, "{zone}");
        }
        for zone in ["1", "eastus", "eastus-a", "east-us-1"] {
            assert_eq!(region_of(Provider::Azure, zone), None, "{zone}");
        }
        assert_eq!(region_of(Provider::Gcp, "us-central1a"), None);
        assert_eq!(region_of_id("us-east-1a"), None);
    }
}
