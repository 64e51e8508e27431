//! "Did you mean": the known word that a misspelt one was probably meant to be.

/// Comparing costs the product of two lengths, and nobody misspells a word this long.
const MAX_WORD: usize = 256;

/// The nearest candidate, if it is near enough to be a slip. Case is ignored.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > MAX_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len() <= MAX_WORD)
        .map(|candidate| {
            let distance = strsim::osa_distance(&word, &candidate.to_lowercase());
            (distance, candidate)
        })
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// ``did you mean `x`?``, if a candidate is near.
pub fn did_you_mean<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    closest(word, candidates).map(|candidate| format!("did you mean `{candidate}`?"))
}

/// The near candidate, or else the whole of a short, fixed list.
pub fn one_of(word: &str, candidates: &[&str]) -> String {
    did_you_mean(word, candidates.iter().copied())
        .unwrap_or_else(|| format!("expected one of: {}", candidates.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [&str; 3] = ["clusters", "clusterFiles", "policies"];

    #[test]
    fn slips_of_spelling_order_and_case_find_their_word() {
        assert_eq!(closest("cluster", KEYS), Some("clusters"));
        assert_eq!(closest("polciies", KEYS), Some("policies"));
        assert_eq!(closest("CLUSTERFILES", KEYS), Some("clusterFiles"));
    }

    #[test]
    fn an_unrelated_word_gets_the_list_instead() {
        assert_eq!(closest("banana", KEYS), None);
        assert_eq!(
            one_of("banana", &KEYS),
            "expected one of: clusters, clusterFiles, policies"
        );
    }
}
