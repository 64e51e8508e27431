//! Random edits of an object, guided by its schema.

use fastrand::Rng;

use super::*;
use crate::model::karpenter::{Schema, Step, ValueType};

/// Near the edges of Karpenter's patterns, formats and rules.
const WORDS: &str = "|a|A_b.c|-a|a-|é|日本語|٤٢|0|1|-1|+7|5|1.5|007|99999999999999999999|10%|100%|101%|-10%|+1.5%|-100%|\
    30s|1h30m|1h0s|90d|Never|1s and more|1Gi|20Gi|59001Gi|64T|Ti|500m|1e3|-1Gi|٤Gi|@daily|0 9 * * mon-fri|0 9 * *|\
    0\u{a0}9\u{a0}*\u{a0}*\u{a0}*|ami-0a1b|subnet-0a1b|sg-0a1b|cr-0a1b|pg-0a1b|123456789012|al2023@latest|al2@v1|\
    bottlerocket@latest|windows2022@v1|windows2025@latest|ubuntu@latest|al2023|@|a/b|a/b/c|/a|example.com/team|\
    Example.com/team|karpenter.sh/x|a.karpenter.sh/x|karpenter.k8s.aws/x|karpenter.azure.com/x|kubernetes.io/x|\
    kubernetes.azure.com/x|node.kubernetes.io/x|kops.k8s.io/x|k8s.io/x|kubernetes.io/cluster/x|a<b|a\\b|a b|a\n|.|\
    cluster.local|a.cluster.local|32768 60999|1023 40000|50000 40000|1024 65536|2030-01-31T12:00:00Z|2030-02-30T12:00:00Z|\
    cpu|memory|nodes|memory.available|\
    /subscriptions/a/resourceGroups/b/providers/Microsoft.Network/virtualNetworks/c/subnets/d";

/// Around the limits that rules, and not keywords, put on a string.
const LENGTHS: [usize; 8] = [63, 64, 200, 256, 257, 300, 512, 513];

pub struct Mutator<'a> {
    pub rng: Rng,
    root: &'a Schema,
}

type Site<'a> = (FieldPath, &'a Schema);

impl<'a> Mutator<'a> {
    pub fn new(seed: u64, root: &'a Schema) -> Self {
        let rng = Rng::with_seed(seed);
        Self { rng, root }
    }

    /// Grows the object, since public manifests use few fields, or else edits it in any way.
    pub fn mutate(&mut self, object: &mut Value) {
        match self.rng.u8(..20) {
            0..=12 => self.edit_values(object),
            13 => self.wrong_type(object),
            14 => self.unknown_field(object),
            15 => self.misplace(object),
            16 => self.null(object),
            17 => self.metadata(object),
            _ => self.grow(object),
        }
    }

    /// An edit that leaves types and field names right, as in any object that was ever stored.
    pub fn edit_values(&mut self, object: &mut Value) {
        match self.rng.u8(..10) {
            0..=3 => self.replace(object),
            4..=6 => self.grow(object),
            7 => drop(self.take(object)),
            _ => self.resize(object),
        }
    }

    fn site(&mut self, object: &Value, wanted: impl Fn(&Value) -> bool) -> Option<Site<'a>> {
        let mut sites = Vec::new();
        let spec = (FieldPath::of(&["spec"]), &self.root.properties["spec"]);
        collect_sites(spec, object.get("spec")?, &mut sites);
        sites.retain(|(path, _)| path.get(object).is_some_and(&wanted));
        self.rng.choice(sites)
    }

    fn replace(&mut self, object: &mut Value) {
        let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
        if let Some((path, schema)) = self.site(object, is_scalar) {
            *at(object, &path) = self.sample(schema, 2);
        }
    }

    /// Adds a field, a key or an item.
    pub fn grow(&mut self, object: &mut Value) {
        let Some((mut path, mut schema)) =
            self.site(object, |value| value.is_object() || value.is_array())
        else {
            return;
        };
        if self.rng.u8(..3) == 0 && object["spec"].is_object() {
            (path, schema) = (FieldPath::of(&["spec"]), &self.root.properties["spec"]);
        }
        match (
            at(object, &path),
            &schema.items,
            &schema.additional_properties,
        ) {
            (Value::Array(items), Some(item), _) => items.push(self.sample(item, 12)),
            (Value::Object(fields), _, Some(value)) => {
                fields.insert(self.key(schema), self.sample(value, 6));
            }
            (Value::Object(fields), ..) => {
                let absent = schema
                    .properties
                    .iter()
                    .filter(|(name, _)| !fields.contains_key(*name));
                if let Some((name, field)) = self.rng.choice(absent.collect::<Vec<_>>()) {
                    fields.insert(name.clone(), self.sample(field, 12));
                }
            }
            _ => {}
        }
    }

    fn take(&mut self, object: &mut Value) -> Option<(String, Value)> {
        let (path, _) = self.site(object, Value::is_object)?;
        let fields = at(object, &path).as_object_mut()?;
        let name = self.rng.choice(fields.keys())?.clone();
        fields.remove_entry(&name)
    }

    /// Empties a list or map, repeats an item, or fills it to its limit or just past.
    fn resize(&mut self, object: &mut Value) {
        let Some((path, schema)) = self.site(object, |value| value.is_object() || value.is_array())
        else {
            return;
        };
        let (limits, past) = (&schema.constraints, self.rng.usize(..2));
        match (at(object, &path), self.rng.u8(..3), limits.max_properties) {
            (Value::Array(items), 0, _) => items.clear(),
            (Value::Array(items), how, _) if let Some(item) = items.first().cloned() => {
                let full = limits
                    .max_items
                    .filter(|_| how == 1)
                    .map(|most| most + past);
                items.resize(full.unwrap_or(items.len() + 1), item);
            }
            (Value::Object(fields), 1.., Some(most)) => {
                fields.extend((fields.len()..most + past).map(|n| (format!("k{n}"), json!("v"))));
            }
            (Value::Object(fields), ..) => fields.clear(),
            _ => {}
        }
    }

    fn wrong_type(&mut self, object: &mut Value) {
        let values = [
            json!(7),
            json!(0.5),
            json!("7"),
            json!(true),
            json!([]),
            json!(["a"]),
            json!({}),
            json!({"a": "b"}),
        ];
        if let Some((path, _)) = self
            .site(object, |_| true)
            .filter(|(path, _)| path.steps().len() > 1)
        {
            *at(object, &path) = self.rng.choice(values).unwrap();
        }
    }

    fn unknown_field(&mut self, object: &mut Value) {
        if let Some((path, schema)) = self.site(object, Value::is_object) {
            let known = self.rng.choice(schema.properties.keys());
            let name = known.map_or("extra".into(), |name| name.to_uppercase());
            at(object, &path)[name] = json!("a");
        }
    }

    fn misplace(&mut self, object: &mut Value) {
        if let Some((name, value)) = self.take(object).filter(|(_, value)| !value.is_null())
            && let Some((path, _)) = self.site(object, Value::is_object)
        {
            at(object, &path)[name] = value;
        }
    }

    fn null(&mut self, object: &mut Value) {
        if let Some((path, _)) = self.site(object, |_| true) {
            *at(object, &path) = Value::Null;
        }
    }

    fn metadata(&mut self, object: &mut Value) {
        let any = Schema::default();
        let (key, value) = match self.rng.bool() {
            true => (self.key(&any), "a".into()),
            false => ("team".into(), self.text(&any, 1)),
        };
        let map = self.rng.choice(["labels", "annotations"]).unwrap();
        object["metadata"][map][key] = value.into();
    }

    /// A value of the right type. About one part in `care` takes no heed of its constraints.
    fn sample(&mut self, schema: &Schema, care: u8) -> Value {
        let limits = &schema.constraints;
        if !limits.choices.is_empty() && self.rng.u8(..care) > 0 {
            return self.rng.choice(&limits.choices).unwrap().clone();
        }
        match limits.value_type {
            Some(ValueType::Boolean) => self.rng.bool().into(),
            Some(ValueType::Integer | ValueType::Number) => self.number(schema, care).into(),
            None if self.rng.bool() => self.number(schema, care).into(),
            Some(ValueType::String) | None => self.text(schema, care).into(),
            Some(ValueType::Array) => {
                let item = schema.items.as_ref().unwrap();
                (0..self.rng.u8(1..3))
                    .map(|_| self.sample(item, care.saturating_mul(2)))
                    .collect()
            }
            Some(ValueType::Object) if let Some(value) = &schema.additional_properties => {
                json!({self.key(schema): self.sample(value, care)})
            }
            Some(ValueType::Object) => {
                let mut fields = json!({});
                for (name, field) in &schema.properties {
                    if limits.required.contains(name) || self.rng.u8(..5) < 2 {
                        fields[name] = self.sample(field, care.saturating_mul(2));
                    }
                }
                fields
            }
        }
    }

    fn number(&mut self, schema: &Schema, care: u8) -> i64 {
        let limits = &schema.constraints;
        let least = limits.minimum.map_or(0, |bound| bound as i64);
        let most = limits.maximum.map_or(i32::MAX.into(), |bound| bound as i64);
        let choices = match self.rng.u8(..care) {
            0 => [least - 1, most.saturating_add(1), 1 << 31, -(1 << 31) - 1],
            _ => [least, least, most, (least + 1).min(most)],
        };
        self.rng.choice(choices).unwrap()
    }

    fn text(&mut self, schema: &Schema, care: u8) -> String {
        let careless = self.rng.u8(..care) == 0;
        if careless && self.rng.u8(..3) == 0 {
            let limit = (schema.constraints.max_length).map(|most| most + self.rng.usize(..2));
            let length = limit.or(self.rng.choice(LENGTHS)).unwrap();
            return self.rng.choice(["a", "é"]).unwrap().repeat(length);
        }
        let mut words = self.words(schema);
        if let Some(source) = schema.pattern.as_ref().filter(|_| !careless) {
            let regex = pattern::compile(source).unwrap();
            words.retain(|word| regex.is_match(word));
        }
        self.rng.choice(words).unwrap_or_default().into()
    }

    fn key(&mut self, map: &Schema) -> String {
        if self.rng.u8(..8) == 0 {
            return self
                .rng
                .choice(["a", "é"])
                .unwrap()
                .repeat(self.rng.choice(LENGTHS).unwrap());
        }
        let words = self.words(map);
        self.rng.choice(words).unwrap().into()
    }

    /// The stock of words, or those that one of the schema's rules quotes.
    fn words<'s>(&mut self, schema: &'s Schema) -> Vec<&'s str> {
        let rule = self.rng.choice(&schema.rules).filter(|_| self.rng.bool());
        let quoted = rule.map(|rule| rule.rule.split(['"', '\'']).skip(1).step_by(2).collect());
        (quoted.filter(|words: &Vec<_>| !words.is_empty()))
            .unwrap_or_else(|| WORDS.split('|').collect())
    }
}

fn collect_sites<'a>((path, schema): Site<'a>, value: &Value, sites: &mut Vec<Site<'a>>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        if let Some(schema) = schema.field(name) {
            collect_sites((path.key(name), schema), field, sites);
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        if let Some(schema) = &schema.items {
            collect_sites((path.index(index), schema), item, sites);
        }
    }
    sites.push((path, schema));
}

fn at<'a>(object: &'a mut Value, path: &FieldPath) -> &'a mut Value {
    path.steps().iter().fold(object, |value, step| match step {
        Step::Key(key) | Step::Entry(key) => &mut value[key],
        Step::Index(index) => &mut value[index],
    })
}
