//! Whether a workload's pods are all of its present template, by the rules of `kubectl rollout status`.

use marline_api::Json;

/// What is left to do, if anything.
pub fn unfinished(kind: &str, workload: &Json) -> Option<String> {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let count = |name: &str| status[name].as_i64().unwrap_or(0);
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let (wanted, updated, available) = match kind {
        "Deployment" => (replicas, count("updatedReplicas"), count("availableReplicas")),
        "StatefulSet" => {
            let held_back = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
            (replicas, count("updatedReplicas") + held_back, count("readyReplicas"))
        }
        "DaemonSet" => {
            (count("desiredNumberScheduled"), count("updatedNumberScheduled"), count("numberAvailable"))
        }
        _ => return None,
    };
    let old = if kind == "Deployment" { count("replicas") - updated } else { 0 };
    let progress = if workload["metadata"]["generation"].as_i64() > Some(count("observedGeneration")) {
        "its controller has not seen the change yet".to_owned()
    } else if updated < wanted {
        format!("{updated} of {wanted} pods are updated")
    } else if old > 0 {
        format!("{old} old pods have yet to stop")
    } else if available < wanted {
        format!("{available} of {wanted} pods are available")
    } else {
        return None;
    };

    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let cause = if spec["paused"] == true {
        "; it is paused"
    } else if spec["updateStrategy"]["type"] == "OnDelete" {
        "; its pods are replaced only when they are deleted"
    } else if conditions.any(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
        "; it has passed its progress deadline"
    } else {
        ""
    };
    Some(progress + cause)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollout_is_over_when_only_new_pods_are_left_and_all_are_available() {
        let partition = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
        for (kind, spec, mut status, left) in [
            ("Deployment", json!({"replicas": 0}), json!({}), None),
            (
                "Deployment",
                json!({"paused": true}),
                json!({"replicas": 1}),
                Some("0 of 1 pods are updated; it is paused"),
            ),
            (
                "Deployment",
                json!({}),
                json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}),
                Some("1 old pods have yet to stop"),
            ),
            (
                "Deployment",
                json!({}),
                json!({"replicas": 1, "updatedReplicas": 1}),
                Some("0 of 1 pods are available"),
            ),
            ("StatefulSet", partition, json!({"updatedReplicas": 1, "readyReplicas": 3}), None),
            (
                "DaemonSet",
                json!({}),
                json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 2}),
                None,
            ),
            (
                "DaemonSet",
                on_delete,
                json!({"desiredNumberScheduled": 2}),
                Some("0 of 2 pods are updated; its pods are replaced only when they are deleted"),
            ),
        ] {
            status["observedGeneration"] = 2.into();
            let workload = |generation: u8| json!({"metadata": {"generation": generation}, "spec": spec, "status": status});
            assert_eq!(unfinished(kind, &workload(2)).as_deref(), left);
            assert!(unfinished(kind, &workload(3)).unwrap().starts_with("its controller has not seen"));
        }
    }
}
