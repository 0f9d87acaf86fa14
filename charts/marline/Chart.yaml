apiVersion: v2
name: marline
description: Change a Secret, and everything that depends on it follows.
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is stable from here on.
kubeVersion: ">=1.30.0-0"
