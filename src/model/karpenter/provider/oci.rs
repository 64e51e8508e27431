//! Karpenter's provider for Oracle Cloud.

use super::Provider;

pub const OCI: Provider = Provider {
    name: "Karpenter on OCI",
    group: "oci.oraclecloud.com",
    labels: &[("oci.oraclecloud.com/", LABELS)],
    ..Provider::UNKNOWN
};

const LABELS: &str = "baremetal-shape capacity-reservation-id denseio-shape fault-domain flex-shape \
    gpu-shape instance-shape";
