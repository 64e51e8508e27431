//! A catalogue as `aws ec2 describe-instance-types` prints it, read as Karpenter reads that API.

use serde::Deserialize;

use super::{CatalogError, MAX_TYPES};
use crate::model::karpenter::{AWS, Instance, fact};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    instance_types: Vec<Description>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Description {
    instance_type: String,
    processor_info: Processor,
    v_cpu_info: Cpus,
    memory_info: Memory,
    #[serde(default)]
    hypervisor: String,
    instance_storage_info: Option<Storage>,
    gpu_info: Option<Devices>,
    inference_accelerator_info: Option<Devices>,
    neuron_info: Option<Devices>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Processor {
    supported_architectures: Vec<String>,
    manufacturer: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Cpus {
    default_v_cpus: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Memory {
    size_in_mi_b: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Storage {
    total_size_in_g_b: Option<u64>,
    nvme_support: Option<String>,
}

#[derive(Deserialize)]
struct Devices {
    #[serde(
        default,
        rename = "Gpus",
        alias = "Accelerators",
        alias = "NeuronDevices"
    )]
    models: Vec<Device>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Device {
    name: String,
    /// Neuron devices name none.
    manufacturer: Option<String>,
    #[serde(default)]
    count: u64,
    memory_info: Option<Memory>,
}

pub(super) fn parse(text: &str) -> Result<Vec<Instance>, CatalogError> {
    let malformed = |error: serde_json::Error| {
        let message = format!("this is not the JSON of `aws ec2 describe-instance-types`: {error}");
        CatalogError::at(error.line().max(1), message)
    };
    // `--query InstanceTypes` gives the bare list.
    let descriptions: Vec<Description> = if text.trim_start().starts_with('[') {
        serde_json::from_str(text).map_err(malformed)?
    } else {
        let reply: Reply = serde_json::from_str(text).map_err(malformed)?;
        if reply.next_token.is_some() {
            let line = text.lines().position(|line| line.contains("\"NextToken\""));
            let message = "`NextToken` shows that this is one page of the list: \
                           save it again without --max-items or --no-paginate";
            return Err(CatalogError::at(line.unwrap_or(0) + 1, message));
        }
        reply.instance_types
    };
    if descriptions.len() > MAX_TYPES {
        return Err(CatalogError::too_many_types(1));
    }
    Ok(descriptions
        .iter()
        .filter_map(Description::instance)
        .collect())
}

impl Description {
    /// `None` for an architecture that Karpenter does not launch, such as a Mac's.
    fn instance(&self) -> Option<Instance> {
        let mut architectures = self.processor_info.supported_architectures.iter();
        let arch = architectures.find_map(|arch| match arch.as_str() {
            "x86_64" => Some("amd64"),
            "arm64" => Some("arm64"),
            _ => None,
        })?;
        let mut instance = Instance::named(&AWS, &self.instance_type)
            .with(fact::ARCH, arch)
            .with(fact::CPU, self.v_cpu_info.default_v_cpus)
            .with(fact::MEMORY, self.memory_info.size_in_mi_b)
            .with(fact::HYPERVISOR, &self.hypervisor);
        if let Some(maker) = &self.processor_info.manufacturer {
            instance = instance.with(fact::CPU_MANUFACTURER, label_value(maker));
        }
        let optional = self
            .optional_facts()
            .map(|(fact, value)| (fact.into(), value));
        instance.facts.extend(optional);
        Some(instance)
    }

    fn optional_facts(&self) -> [(&'static str, Option<String>); 8] {
        let gpu = self.gpu_info.as_ref().and_then(Devices::only_model);
        let accelerators = self
            .neuron_info
            .as_ref()
            .or(self.inference_accelerator_info.as_ref());
        let accelerator = accelerators.and_then(Devices::only_model);
        let nvme = (self.instance_storage_info.as_ref())
            .filter(|storage| storage.nvme_support.as_deref() != Some("unsupported"))
            .and_then(|storage| storage.total_size_in_g_b);
        let name = |device: &Device| label_value(&device.name);
        let maker = |device: &Device| label_value(device.manufacturer.as_deref().unwrap_or("aws"));
        let count = |device: &Device| device.count.to_string();
        let memory = |device: &Device| Some(device.memory_info.as_ref()?.size_in_mi_b.to_string());
        [
            ("local-nvme", nvme.map(|size| size.to_string())),
            ("gpu-name", gpu.map(name)),
            ("gpu-manufacturer", gpu.map(maker)),
            ("gpu-count", gpu.map(count)),
            ("gpu-memory", gpu.and_then(memory)),
            ("accelerator-name", accelerator.map(name)),
            ("accelerator-manufacturer", accelerator.map(maker)),
            ("accelerator-count", accelerator.map(count)),
        ]
    }
}

impl Devices {
    /// Karpenter labels no device of a type that mixes models.
    fn only_model(&self) -> Option<&Device> {
        self.models.first().filter(|_| self.models.len() == 1)
    }
}

fn label_value(name: &str) -> String {
    name.to_lowercase().replace(' ', "-")
}
